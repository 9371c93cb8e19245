"""Two processes each put five bytes into the other's memory."""

import portals


def main(job: portals.Job) -> str:
    inbox, events = bytearray(5), job.event_queue()
    job.portal(0, events).append(inbox)  # peers may now write to inbox
    job.barrier()
    job.bind(b"hello").put(1 - job.rank, portal=0)
    return f"rank {events.wait().initiator} says {inbox.decode()}"


if __name__ == "__main__":
    print(*portals.run(main, 2), sep="\n")
