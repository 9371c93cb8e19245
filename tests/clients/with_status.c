/* Preloaded, so that mtl/portals4 never sees the MPI_STATUS_IGNORE that it would dereference. */
#include <mpi.h>

int MPI_Mprobe(int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status)
{
    return PMPI_Mprobe(source, tag, comm, message, status == MPI_STATUS_IGNORE ? &(MPI_Status){0} : status);
}

int MPI_Improbe(int source, int tag, MPI_Comm comm, int *found, MPI_Message *message, MPI_Status *status)
{
    return PMPI_Improbe(source, tag, comm, found, message, status == MPI_STATUS_IGNORE ? &(MPI_Status){0} : status);
}
