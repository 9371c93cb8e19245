/* PtlXNIInitMPI's ranks and refusals. It is also compiled as C++. */
#include <portals4_ext.h>
#include <portals4_mpi.h>
#include <stdio.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(MPI_Abort(MPI_COMM_WORLD, 1))))

static int open_ni(MPI_Comm comm, ptl_handle_ni_t *ni) { return PtlXNIInitMPI(comm, PTL_NI_MATCHING, nullptr, nullptr, ni); }

static int rank_in(ptl_handle_ni_t ni)
{
    ptl_process_t id;
    CHECK(PtlGetId(ni, &id) == PTL_OK);
    return (int)id.rank;
}

int main(int argc, char **argv)
{
    int rank, ranks;
    MPI_Comm world = MPI_COMM_WORLD, reversed;
    ptl_handle_ni_t ni, other;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &ranks);
    MPI_Comm_split(world, 0, -rank, &reversed);

    CHECK(open_ni(MPI_COMM_NULL, &ni) == PTL_ARG_INVALID);
    CHECK(open_ni(world, rank == 1 ? nullptr : &ni) == PTL_ARG_INVALID);
    CHECK(PtlXNIInitMPI(world, PTL_NI_MATCHING | PTL_NI_PHYSICAL, nullptr, nullptr, &ni) == PTL_ARG_INVALID);

    /* One rank's failure is everyone's, and leaves nothing open. */
    setenv("PTL_TIMEOUT", rank == 1 ? "soon" : "30", 1);
    CHECK(open_ni(world, &ni) == PTL_FAIL);
    CHECK(rank != 1 || strstr(PtlXLastError(), "PTL_TIMEOUT"));
    CHECK(PtlAtomicSync() == PTL_NO_INIT);
    unsetenv("PTL_TIMEOUT");

    CHECK(open_ni(reversed, &ni) == PTL_OK && rank_in(ni) == ranks - 1 - rank);
    CHECK(open_ni(world, &other) == PTL_IN_USE && rank_in(ni) == ranks - 1 - rank);
    CHECK(open_ni(reversed, &other) == PTL_OK && PtlHandleIsEqual(ni, other));
    CHECK(PtlXNIFiniMPI(reversed, other) == PTL_OK);
    CHECK(PtlXNIInitMPI(world, PTL_NI_NO_MATCHING, nullptr, nullptr, &other) == PTL_OK && rank_in(other) == rank);
    CHECK(PtlXNIFiniMPI(world, other) == PTL_OK && PtlXNIFiniMPI(reversed, ni) == PTL_OK);
    CHECK(PtlAtomicSync() == PTL_NO_INIT);
    return MPI_Finalize();
}
