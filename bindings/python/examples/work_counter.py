"""Ranks share out uneven work by adding to a counter in rank 0's memory, with no help from rank 0's script."""

import array
import math

import portals

RANKS, LIMIT, CHUNK = 3, 50_000, 500


def is_prime(n: int) -> bool:
    return n > 1 and all(n % d for d in range(2, math.isqrt(n) + 1))


def main(job: portals.Job) -> int:
    if job.rank == 0:
        job.portal(0).append(array.array("q", [0]))
    job.barrier()

    replies, first = job.counter(), array.array("q", [0])
    step, fetched = job.bind(array.array("q", [CHUNK])), job.bind(first, ct=replies)  # the datatype is the arrays'
    primes = taken = 0
    while True:
        step.fetch_atomic(portals.Op.SUM, 0, portal=0, into=fetched)
        taken = replies.wait(taken + 1)
        if first[0] >= LIMIT:
            return primes
        primes += sum(map(is_prime, range(first[0], first[0] + CHUNK)))


if __name__ == "__main__":
    print(f"there are {sum(portals.run(main, RANKS))} primes below {LIMIT}")
