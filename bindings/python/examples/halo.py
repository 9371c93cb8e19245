"""Heat spreads over a ring of NumPy blocks. Each rank puts its edge columns straight into its neighbours' halos."""

import numpy as np
from numpy.typing import NDArray

import portals

RANKS, ROWS, COLUMNS, STEPS = 3, 64, 32, 50  # each rank has that many columns

Grid = NDArray[np.float64]


def initial() -> Grid:
    return np.random.default_rng(1).random((ROWS, RANKS * COLUMNS))


def smooth(grid: Grid) -> Grid:
    """Returns the next step of all but the first and last columns."""
    inner = grid[:, 1:-1]
    smoothed: Grid = (grid[:, :-2] + grid[:, 2:] + np.roll(inner, 1, axis=0) + np.roll(inner, -1, axis=0)) / 4
    return smoothed


def main(job: portals.Job) -> Grid:
    left, right = (job.rank - 1) % job.size, (job.rank + 1) % job.size
    portal, sent = job.portal(0), job.counter()

    # A neighbour may be a step ahead, so even and odd steps have a grid and a counter each.
    grids = np.zeros((2, ROWS, COLUMNS + 2))
    grids[0, :, 1:-1] = np.hsplit(initial(), RANKS)[job.rank]
    arrived, exchanges = [job.counter(), job.counter()], [portals.Batch(), portals.Batch()]
    for parity, grid in enumerate(grids):
        left_halo, right_halo = 2 * parity, 2 * parity + 1  # match bits
        portal.append(grid[:, 0], left_halo, ct=arrived[parity])  # columns are strided, and need no packing
        portal.append(grid[:, -1], right_halo, ct=arrived[parity])
        job.bind(grid[:, 1], ct=sent).put(left, 0, right_halo, batch=exchanges[parity])
        job.bind(grid[:, -2], ct=sent).put(right, 0, left_halo, batch=exchanges[parity])
    job.barrier()

    for step in range(STEPS):
        parity = step % 2
        job.submit(exchanges[parity])
        arrived[parity].wait(2 * (step // 2 + 1))
        grids[1 - parity, :, 1:-1] = smooth(grids[parity])
        sent.wait(2 * (step + 1))
    return np.array(grids[STEPS % 2, :, 1:-1])


if __name__ == "__main__":
    parallel, serial = np.hstack(portals.run(main, RANKS)), initial()
    for _ in range(STEPS):
        serial = smooth(np.pad(serial, ((0, 0), (1, 1)), mode="wrap"))
    if not np.array_equal(parallel, serial):
        raise SystemExit("the ranks' result differs from one process's")
    print(f"{STEPS} steps on {RANKS} ranks match one process exactly")
