/* Heat flow on a ring of slabs, solved twice: with MPI_Sendrecv, and with triggered puts
 * that carry the halos while the interior is computed. The results must be identical.
 *
 *     mpicc stencil.c $(pkg-config --cflags --libs portals) -o stencil
 *     mpiexec -n 4 ./stencil
 */
#include <portals4_ext.h>
#include <portals4_mpi.h>
#include <stdio.h>

enum { ROWS = 128, COLUMNS = 1024, STEPS = 20 };

/* Rows 0 and ROWS + 1 are halos. Step t reads grid t % 2 and writes the other. */
typedef double row_t[COLUMNS];
typedef row_t grids_t[2][ROWS + 2];
static grids_t by_mpi, by_portals;

/* Towards the rank before and the rank after: the row sent, and the halo where it lands. */
static const int edge[2] = {1, ROWS}, halo[2] = {ROWS + 1, 0};
static int rank, neighbour[2];

#define CHECK(call) check(call, #call)

static void check(int code, const char *call)
{
    if (code != PTL_OK) {
        fprintf(stderr, "rank %d: %s: %s %s\n", rank, call, PtlXCodeName(code), PtlXLastError());
        exit(MPI_Abort(MPI_COMM_WORLD, 1));
    }
}

static void fill(row_t *grid, int ranks)
{
    for (int i = 0; i < ROWS + 2; i++) {
        int row = ((rank + ranks) * ROWS + i - 1) % (ranks * ROWS);
        for (int j = 1; j < COLUMNS - 1; j++)
            grid[i][j] = (row * 31 + j * 17) % 101;
    }
}

static void relax(grids_t grids, int step, int first, int last)
{
    row_t *from = grids[step % 2], *to = grids[(step + 1) % 2];
    for (int i = first; i <= last; i++)
        for (int j = 1; j < COLUMNS - 1; j++)
            to[i][j] = (from[i - 1][j] + from[i + 1][j] + from[i][j - 1] + from[i][j + 1]) / 4;
}

static void solve_with_mpi(void)
{
    for (int step = 0; step < STEPS; step++) {
        row_t *grid = by_mpi[(step + 1) % 2];
        relax(by_mpi, step, 1, ROWS);
        for (int way = 0; way < 2; way++)
            MPI_Sendrecv(grid[edge[way]], COLUMNS, MPI_DOUBLE, neighbour[way], way, grid[halo[way]], COLUMNS,
                         MPI_DOUBLE, neighbour[!way], way, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static ptl_size_t offset(int step, int row) { return (((step + 1) % 2) * (ROWS + 2) + row) * sizeof(row_t); }

static void await(ptl_handle_ct_t ct, ptl_size_t count)
{
    ptl_ct_event_t value;
    CHECK(PtlCTWait(ct, count, &value));
    check(value.failure ? PTL_FAIL : PTL_OK, "a halo's put");
}

static void solve_with_portals(void)
{
    ptl_handle_ni_t ni;
    ptl_handle_md_t md;
    ptl_handle_ct_t edges_done, delivered, arrived[2];
    CHECK(PtlXNIInitMPI(MPI_COMM_WORLD, PTL_NI_NO_MATCHING, nullptr, nullptr, &ni));
    CHECK(PtlCTAlloc(ni, &edges_done));
    CHECK(PtlCTAlloc(ni, &delivered));
    CHECK(PtlMDBind(ni, &(ptl_md_t){by_portals, sizeof by_portals, PTL_MD_EVENT_CT_ACK, PTL_EQ_NONE, delivered}, &md));

    /* Each direction has a portal that counts arrivals, and all its puts are posted in advance. */
    for (ptl_pt_index_t way = 0, pt; way < 2; way++) {
        CHECK(PtlCTAlloc(ni, &arrived[way]));
        CHECK(PtlPTAlloc(ni, 0, PTL_EQ_NONE, way, &pt));
        ptl_le_t le = {by_portals, sizeof by_portals, arrived[way], PTL_UID_ANY, PTL_LE_OP_PUT | PTL_LE_EVENT_CT_COMM};
        CHECK(PtlLEAppend(ni, pt, &le, PTL_PRIORITY_LIST, nullptr, &(ptl_handle_le_t){0}));
        for (int step = 0; step < STEPS; step++)
            CHECK(PtlTriggeredPut(md, offset(step, edge[way]), sizeof(row_t), PTL_CT_ACK_REQ,
                                  (ptl_process_t){.rank = neighbour[way]}, pt, 0, offset(step, halo[way]), nullptr, 0,
                                  edges_done, step + 1));
    }
    MPI_Barrier(MPI_COMM_WORLD); /* every portal is ready */

    /* A neighbour's put also shows that it has read the halo that ours will overwrite next. */
    for (int step = 0; step < STEPS; step++) {
        relax(by_portals, step, 1, 1);
        relax(by_portals, step, ROWS, ROWS);
        CHECK(PtlCTInc(edges_done, (ptl_ct_event_t){1, 0}));
        relax(by_portals, step, 2, ROWS - 1);
        await(delivered, 2 * (step + 1));
        await(arrived[0], step + 1);
        await(arrived[1], step + 1);
    }
    CHECK(PtlXNIFiniMPI(MPI_COMM_WORLD, ni));
}

int main(int argc, char **argv)
{
    int ranks, wrong;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    neighbour[0] = (rank + ranks - 1) % ranks;
    neighbour[1] = (rank + 1) % ranks;
    fill(by_mpi[0], ranks);
    fill(by_portals[0], ranks);

    solve_with_mpi();
    solve_with_portals();

    int differs = memcmp(by_mpi, by_portals, sizeof by_mpi) != 0;
    MPI_Allreduce(&differs, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d steps on %d ranks: Portals and MPI %s\n", STEPS, ranks, wrong ? "DIFFER" : "agree");
    MPI_Finalize();
    return wrong != 0;
}
