"""Hosts in network namespaces of their own, which reach nothing but each other.

They live in a user namespace, so no privilege is needed, and each lasts only as long
as a process that holds it.
"""

import os
import select
import shutil
import signal
import subprocess
import time

import pytest

PATIENCE = 60
PATH = os.environ.get("PATH", "") + ":/usr/sbin:/sbin"
HOLD = ["sh", "-c", "echo ready; exec cat"]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.002)


class Process:
    """A process that is spoken to in lines."""

    def __init__(self, lab, command, env=None):
        self.log_path = lab.folder / f"{len(lab.processes)}.log"
        with self.log_path.open("w") as log:
            self.popen = subprocess.Popen(
                command,
                env={**os.environ, "PATH": PATH, **(env or {})},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )
        lab.processes.append(self)

    def log(self):
        return self.log_path.read_text()

    def tell(self, *words):
        self.popen.stdin.write(" ".join(map(str, words)).encode() + b"\n")

    def answer(self):
        """The next line, or "" if the process has ended."""
        ready, _, _ = select.select([self.popen.stdout], [], [], PATIENCE)
        assert ready, f"no answer; its log: {self.log()}"
        return self.popen.stdout.readline().decode().strip()

    def stop(self):
        self.popen.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.popen.pid, os.WSTOPPED)

    def kill(self):
        self.popen.kill()
        self.popen.wait()
        self.popen.stdin.close()
        self.popen.stdout.close()


class Actor(Process):
    """A running actor.c. As an argument of a command it stands for its address."""

    address = ""

    def __str__(self):
        return self.address

    def numbers(self):
        line = self.answer()
        assert line, f"the actor ended: {self.log()}"
        return tuple(map(int, line.split()))

    def ask(self, *words):
        self.tell(*words)
        return self.numbers()

    def stat(self, name):
        return self.ask("stat", name)[0]

    def sum(self):
        return self.ask("sum")[0]

    def nal(self, peer):
        self.tell("nal", peer)
        return self.answer()


class Namespace:
    def __init__(self, lab, unshare):
        self.lab = lab
        holder = Process(lab, [*unshare, *HOLD])
        if holder.answer() != "ready":
            pytest.skip(f"cannot make a network namespace: {holder.log()}")
        self.pid = holder.popen.pid
        self.enter = ["nsenter", f"--target={self.pid}", "--user", "--net"]
        self.enter.append("--preserve-credentials")

    def run(self, script):
        done = subprocess.run(
            [*self.enter, "sh", "-ec", script],
            env={"PATH": PATH},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


class Host(Namespace):
    """A host whose eth0 is plugged into the lab's switch."""

    def __init__(self, lab, number):
        super().__init__(lab, [*lab.switch.enter, "unshare", "--net"])
        self.port = f"port{number}"
        lab.switch.run(f"""
            ip link add name {self.port} type veth peer name eth0 netns {self.pid}
            ip link set {self.port} master switch up""")
        self.run(f"""
            ip link set lo up
            ip address add 192.0.2.{number}/24 dev eth0
            ip link set eth0 up""")

    def launch(self, *args, **env):
        """Starts an actor, without waiting for it."""
        command = [*self.enter, self.lab.program, *map(str, args)]
        env = {"PTL_IFACE_NAME": "eth0", "PTL_KEY": "the lab's", **env}
        return Actor(self.lab, command, env)

    def actor(self, *args, **env):
        actor = self.launch(*args, **env)
        actor.address = actor.answer()
        assert actor.address, actor.log()
        return actor

    def lose(self, percent):
        """Drops that share of the IP packets that reach this host, from now on."""
        rule = f"numgen random mod 100 '<=' {percent - 1} counter drop"
        self.run(f"""
            nft flush ruleset
            nft add table ip lab
            nft add chain ip lab in '{{ type filter hook input priority 0; }}'
            {f"nft add rule ip lab in {rule}" if percent else ""}""")

    def packets_lost(self):
        return int(self.run("nft list ruleset").split("packets")[1].split()[0])

    def throttle(self, rate):
        self.run(f"tc qdisc add dev eth0 root tbf rate {rate} burst 16k latency 100ms")


class Lab:
    """A switch, and the hosts and processes that close() ends."""

    def __init__(self, folder, program):
        for tool in ["unshare", "nsenter", "ip", "tc", "ss", "nft"]:
            if not shutil.which(tool, path=PATH):
                pytest.skip(f"{tool} is not installed")
        self.folder, self.program = folder, program
        self.processes = []
        self.count = 0
        self.switch = Namespace(self, ["unshare", "--user", "--map-root-user", "--net"])
        self.switch.run("ip link add name switch up type bridge")

    def host(self):
        self.count += 1
        return Host(self, self.count)

    def close(self):
        for process in reversed(self.processes):
            process.kill()
