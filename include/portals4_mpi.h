/* Portals beside MPI: a logical NI whose ranks are those of a communicator.
 * Everything is in this header, so it works with any MPI and any launcher.
 *
 * SPDX-License-Identifier: Apache-2.0
 */
#ifndef PORTALS4_MPI_H
#define PORTALS4_MPI_H

#include <mpi.h>
#include <portals4.h>
#include <stdlib.h>
#include <string.h>

/* Returns the same code in every rank, which is PTL_OK only if all passed that. */
static inline int ptlx_mpi_agree(MPI_Comm comm, int code)
{
    int worst;
    return MPI_Allreduce(&code, &worst, 1, MPI_INT, MPI_MAX, comm) == MPI_SUCCESS ? worst : PTL_FAIL;
}

/* Gives ni the map, unless it has one. map has room for as many again. */
static inline int ptlx_mpi_set_map(ptl_handle_ni_t ni, ptl_process_t *map, ptl_size_t size)
{
    ptl_size_t held = 0;
    if (PtlGetMap(ni, size, map + size, &held) != PTL_OK || held == 0)
        return PtlSetMap(ni, size, map);
    return held == size && memcmp(map, map + size, size * sizeof *map) == 0 ? PTL_OK : PTL_IN_USE;
}

/* Calls PtlInit, opens a logical NI on the default interface, and maps its ranks as
 * comm's. options is PTL_NI_MATCHING or PTL_NI_NO_MATCHING; desired and actual are
 * PtlNIInit's. Every rank of the intracommunicator calls it, and gets the same code.
 * After a failure nothing is left open; PtlXLastError has the reason in the ranks
 * where a Portals call failed.
 *
 * A process has one logical NI of each kind. If that is already open with other
 * ranks, the result is PTL_IN_USE. */
static inline int PtlXNIInitMPI(MPI_Comm comm, unsigned int options, const ptl_ni_limits_t *desired,
                                ptl_ni_limits_t *actual, ptl_handle_ni_t *ni_handle)
{
    int size, inter;
    if (comm == MPI_COMM_NULL || MPI_Comm_test_inter(comm, &inter) != MPI_SUCCESS || inter ||
        MPI_Comm_size(comm, &size) != MPI_SUCCESS)
        return PTL_ARG_INVALID;

    ptl_handle_ni_t ni = PTL_INVALID_HANDLE;
    ptl_process_t me, *map = (ptl_process_t *)calloc(2 * (size_t)size, sizeof me);
    int code = !ni_handle ? PTL_ARG_INVALID : !map ? PTL_NO_SPACE : PtlInit();
    int initialised = code == PTL_OK;
    if (code == PTL_OK)
        code = PtlNIInit(PTL_IFACE_DEFAULT, options | PTL_NI_LOGICAL, PTL_PID_ANY, desired, actual, &ni);
    if (code == PTL_OK)
        code = PtlGetPhysId(ni, &me);
    if ((code = ptlx_mpi_agree(comm, code)) == PTL_OK) {
        int gathered = MPI_Allgather(&me, sizeof me, MPI_BYTE, map, sizeof me, MPI_BYTE, comm) == MPI_SUCCESS;
        code = ptlx_mpi_agree(comm, gathered ? ptlx_mpi_set_map(ni, map, (ptl_size_t)size) : PTL_FAIL);
    }
    free(map);
    if (code == PTL_OK) {
        *ni_handle = ni;
        return PTL_OK;
    }
    if (ni != PTL_INVALID_HANDLE)
        PtlNIFini(ni);
    if (initialised)
        PtlFini();
    return code;
}

/* Undoes PtlXNIInitMPI once every rank has got here, so that none closes while another
 * still waits for an answer from it. It comes before MPI_Finalize. */
static inline int PtlXNIFiniMPI(MPI_Comm comm, ptl_handle_ni_t ni_handle)
{
    int code = MPI_Barrier(comm) == MPI_SUCCESS ? PtlNIFini(ni_handle) : PTL_FAIL;
    if (code == PTL_OK)
        PtlFini();
    return code;
}

#endif /* PORTALS4_MPI_H */
