"""An asyncio server on rank 0 answers requests from the other ranks, many at a time and in any order."""

import asyncio

import portals
from portals import EntryOption

REQUESTS, REPLIES = 0, 1  # portals
CLIENTS, CALLS = 2, 20


async def serve(job: portals.Job) -> str:
    events = job.event_queue()
    # Requests are packed one after another into a buffer. A server that runs for ever would give it
    # a min_free, and append another at each AUTO_UNLINK event.
    inbox = job.portal(REQUESTS, events).append(
        bytearray(1 << 16), ignore_bits=portals.ALL_BITS, options=EntryOption.OP_PUT | EntryOption.MANAGE_LOCAL
    )
    job.barrier()

    async def answer(request: portals.Event) -> None:
        text = bytes(inbox.data(request))
        await asyncio.sleep(0.001 * (request.match_bits % 5))  # some answers take longer
        job.bind(text.upper()).put(request.initiator, REPLIES, request.match_bits)  # held until it has gone

    tasks = []
    async for request in events:
        tasks.append(asyncio.create_task(answer(request.check())))
        if len(tasks) == CLIENTS * CALLS:
            break
    await asyncio.gather(*tasks)
    return f"the server answered {len(tasks)} requests"


async def ask(job: portals.Job) -> str:
    portal = job.portal(REPLIES)
    job.barrier()

    async def call(number: int, text: str) -> str:
        reply = bytearray(len(text))
        with job.counter() as done:  # it also counts the request's acknowledgement, so a failure raises
            portal.append(reply, number, use_once=True, ct=done)
            job.bind(text.encode(), ct=done).put(0, REQUESTS, number)
            await done.wait_async(2, timeout=60)
        return reply.decode()

    questions = [f"request {number} of rank {job.rank}" for number in range(CALLS)]
    answers = await asyncio.gather(*(call(number, text) for number, text in enumerate(questions)))
    if answers != [text.upper() for text in questions]:
        raise RuntimeError(f"wrong answers: {answers}")
    return f"rank {job.rank} got {len(answers)} right answers"


def main(job: portals.Job) -> str:
    return asyncio.run(ask(job) if job.rank else serve(job))


if __name__ == "__main__":
    print(*portals.run(main, 1 + CLIENTS), sep="\n")
