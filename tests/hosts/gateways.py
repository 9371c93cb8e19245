"""A lab of several networks, and the routers between them."""

import json
import os
import subprocess

from lab import PATIENCE, Lab, Process

KEY = "the lab's"


class Site(Lab):
    """A lab whose network number N is 10.N.0.0/16, on a switch of its own."""

    def __init__(self, folder, build_dir):
        super().__init__(folder, build_dir / "bin" / "actor")
        self.bin = build_dir / "bin"
        self.networks = set()

    def host_on(self, *networks, number=1):
        """A host with 10.N.0.number on each, as eth0 and so on."""
        host = self.host()
        host.run("echo 0 >/proc/sys/net/ipv4/ip_forward; ip link delete eth0")
        host.run("echo 0 >/proc/sys/net/ipv4/icmp_ratelimit")  # so that udp hears at once of a process that has gone
        for i, n in enumerate(networks):
            if n not in self.networks:
                self.networks.add(n)
                self.switch.run(f"ip link add name net{n} up type bridge")
            self.switch.run(f"""
                ip link add name {host.port}n{n} type veth peer name eth{i} netns {host.pid}
                ip link set {host.port}n{n} master net{n} up""")
            host.run(f"ip address add 10.{n}.0.{number}/16 dev eth{i}; ip link set eth{i} up")
        return host

    def router(self, host, *options, ifaces=("eth0", "eth1"), **env):
        command = [*host.enter, self.bin / "portals", "router", "--json", *options, *(f"--iface={i}" for i in ifaces)]
        router = Process(self, command, {"PTL_KEY": KEY, **env})
        router.host, router.ready = host, json.loads(router.answer())
        assert "listening" in router.ready, router.ready
        return router

    def portals(self, host, *args, **env):
        command = [*host.enter, self.bin / "portals", "--json", *map(str, args)]
        env = {**os.environ, "PTL_IFACE_NAME": "eth0", "PTL_KEY": KEY, **env}
        return json.loads(subprocess.run(command, env=env, capture_output=True, timeout=PATIENCE, check=False).stdout)

    def counts(self, router):
        return next(r["router"] for r in self.portals(router.host, "stat", router.popen.pid) if "router" in r)

    def gateways_used(self, host, actor):
        """The first gateway to each of the actor's routed peers."""
        [report] = self.portals(host, "stat", actor.popen.pid)
        return {p["address"]: p["route"][0] for p in report["peers"] if "route" in p}

    def conformance(self, hosts, *args):
        command = [*hosts[0].enter, self.bin / "conformance", "--nal", "routed", "--env", "PTL_IFACE_NAME=eth0"]
        command += ["--env", f"PTL_KEY={KEY}", "--env", f"PTL_ROUTES={os.environ['PTL_ROUTES']}", *args]
        command += ["--exclude", "*million*", "--exclude", "*4_gib"]  # they take minutes through gateways
        for side, host in enumerate(hosts):
            command += ["--netns", f"{side}:/proc/{host.pid}/ns/net"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=1800, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
