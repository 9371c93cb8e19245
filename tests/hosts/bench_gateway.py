"""Compares tcp through one gateway with direct tcp, between network namespaces.

usage: bench_gateway.py CONGESTION_CONTROL [ROW]...      Rows are those of portals-perf.
"""

import json
import os
import shlex
import sys
import tempfile
from pathlib import Path
from statistics import median

from gateways import KEY, Site
from lab import Process

ROUNDS = 9
ENV = {
    "PTL_IFACE_NAME": "eth0",
    "PTL_KEY": KEY,
    "PTL_NALS": "tcp",
    "PTL_ROUTES": "10.2.0.0/16 via 10.1.0.254; 10.1.0.0/16 via 10.2.0.254",
}


def measure(site, client, server, address, rows):
    perf = [site.bin / "portals-perf", "--no-bind"]
    serving = Process(site, [*server.enter, *perf, "--server"], ENV)
    run = Process(site, [*client.enter, *perf, "--client", address, "--json", *rows], ENV)
    results = [json.loads(run.answer() or sys.exit(run.log())) for _ in rows]
    serving.popen.wait()
    return results


def main(congestion, rows):
    build = Path(os.environ.get("PORTALS_BUILD_DIR", "build")).resolve()
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder), build)
        try:
            client, near, far = site.host_on(1), site.host_on(1, number=2), site.host_on(2)
            middle = site.host_on(1, 2, number=254)
            for host in (client, near, far, middle):
                host.run(f"echo {shlex.quote(congestion)} >/proc/sys/net/ipv4/tcp_congestion_control")
            site.router(middle, PTL_NALS="tcp")
            rounds = [
                (measure(site, client, near, "10.1.0.2", rows), measure(site, client, far, "10.2.0.1", rows))
                for _ in range(ROUNDS)
            ]
        finally:
            site.close()
    for i, row in enumerate(rows):
        direct, routed = ([sides[side][i]["value"] * 1e6 for sides in rounds] for side in (0, 1))
        ratio = median(d / r for d, r in zip(direct, routed, strict=True))
        print(f"{row}: direct {median(direct):.1f}, routed {median(routed):.1f} µs; routed speed {ratio:.2f}")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:] or ["stream:1M", "pingpong:8"])
