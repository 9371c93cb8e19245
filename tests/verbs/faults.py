"""The whole library over Soft-RoCE. These change the network: `run` starts them."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from lab import PATH, Actor, eventually

MIB = 1 << 20
REMOTE = "verbs,tcp"  # what a process on another host would have to offer


def shell(script):
    done = subprocess.run(["sh", "-ec", script], env={"PATH": PATH}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def held():
    """What processes hold on the devices, beyond the kernel's own queue pairs."""
    return [
        line for line in shell("rdma resource").splitlines() if not re.search(r" cq 1 qp 1 cm_id 0 mr 0 .* srq 0", line)
    ]


class Guest:
    """Starts actors on the two devices."""

    def __init__(self, folder, program):
        self.folder, self.program, self.processes = folder, program, []

    def launch(self, side, *wrapper, **env):
        env = {
            "PTL_IFACE_NAME": f"veth{side}",
            "PTL_KEY": "the guest's",
            "PTL_NALS": "verbs",
            **env,
        }
        return Actor(self, [*wrapper, self.program], env)

    def actor(self, side, *wrapper, **env):
        actor = self.launch(side, *wrapper, **env)
        actor.address = actor.answer()
        assert actor.address, actor.log()
        return actor

    def pair(self, **env):
        return self.actor(0, **env), self.actor(1, **env)

    def default_pair(self, **env):
        return self.actor(0, PTL_NALS="", **env), self.actor(1, PTL_NALS=REMOTE, **env)


@pytest.fixture
def guest(tmp_path, build_dir):
    assert Path("/sys/class/infiniband/rxe1").exists(), "this is not rdma-guest"
    guest = Guest(tmp_path, build_dir / "bin" / "actor")
    yield guest
    for process in guest.processes:
        process.kill()
    shell("for n in 0 1; do tc qdisc del dev veth$n root || true; done")
    eventually(lambda: not held())


def locking(kib):
    """A wrapper under which so much memory may be locked."""
    drop = ["setpriv", "--bounding-set=-ipc_lock", "--inh-caps=-ipc_lock"]
    return ["prlimit", f"--memlock={kib << 10}", *drop]


def test_each_peer_gets_the_best_nal_that_it_has(guest):
    a, b = guest.default_pair()
    plain = guest.actor(1, PTL_NALS="tcp")
    assert all(" mr 0 " in line for line in held())
    for peer in (b, plain):
        assert a.ask("copy", peer, MIB, 1) == (2, 0)
    assert (a.nal(b), a.nal(plain)) == ("verbs", "tcp")
    assert b.stat("bytes_direct") == 2 * MIB
    assert a.log() + b.log() + plain.log() == ""


def test_the_default_interface_has_an_rdma_device(build_dir):
    try:
        shell("ip link add name early type dummy; ip address add 192.0.2.1/24 dev early; ip link set early up")
        shell("ip route add default dev early")
        assert re.search(r"veth\d .* on rxe\d \(default\)", shell(f"{build_dir}/bin/portals info"))
    finally:
        shell("ip link del early")


def test_a_host_that_is_deaf_to_rdma_gets_tcp(guest):
    a, b = guest.default_pair(PTL_TIMEOUT="8")
    shell("""
        nft add table ip deaf
        nft add chain ip deaf in '{ type filter hook input priority 0; }'
        nft add rule ip deaf in udp dport 4791 drop""")
    try:
        assert a.ask("add", b, 1) == (1, 0)
    finally:
        shell("nft delete table ip deaf")
    assert a.nal(b) == "tcp"


def test_without_the_libraries(guest):
    library = re.search(r"=> (\S*/librdmacm.so.1)", shell("ldconfig -p"))[1]
    hide = f'mount --bind /dev/null {library}; exec "$0"'
    wrapper = ["unshare", "--mount", "--propagation=unchanged", "sh", "-ec", hide]
    a = guest.actor(0, *wrapper, PTL_NALS="", PTL_LOG_LEVEL="info")
    b = guest.actor(1, PTL_NALS=REMOTE)
    assert a.ask("add", b, 1) == b.ask("add", a, 1) == (1, 0)
    assert a.nal(b) == b.nal(a) == "tcp"
    insistent = guest.launch(0, *wrapper)
    assert insistent.answer() == ""
    for log in (a.log(), insistent.log()):
        assert "librdmacm.so.1" in log and "install rdma-core" in log


def test_five_percent_loss(guest):
    a, b = guest.pair()
    shell("for n in 0 1; do tc qdisc add dev veth$n root netem loss 5%; done")
    assert a.ask("add", b, 640) == (640, 0)
    assert a.ask("copy", b, MIB // 4 + 1, 1) == (2, 0)
    assert b.sum() == 640
    for n in range(2):
        assert "dropped 0," not in shell(f"tc -s qdisc show dev veth{n}")


def test_the_link_goes_down_and_up_during_fetch_adds(guest):
    a, b = guest.pair(PTL_TIMEOUT="120")
    a.tell("add", b, 0)
    for flap in range(3):
        before = b.sum()
        eventually(lambda before=before: b.sum() > before + 64)
        shell(f"ip link set veth{flap % 2} down")
        eventually(lambda: shell("rdma resource show qp").count("RC state RTS") < 2)
        shell(f"ip link set veth{flap % 2} up")
        eventually(lambda flap=flap: b.stat("reconnects") > flap)
    a.tell()
    added, failed = a.numbers()
    assert (b.sum(), failed) == (added, 0)
    assert a.ask("copy", b, MIB, 1) == (2, 0)


def test_a_killed_peer(guest):
    a, b = guest.pair(PTL_TIMEOUT="1h")
    a.tell("copy", b, MIB, 1000000)
    eventually(lambda: b.stat("bytes_direct") > 0)
    b.kill()
    assert a.numbers()[1] == 1
    assert a.stat("peers_lost") == 1
    eventually(lambda: "type RC" not in shell("rdma resource show qp"))
    assert a.ask("copy", guest.actor(1), MIB, 1) == (2, 0)


def test_a_sender_may_exit_at_its_last_send_event(guest):
    a, b = guest.pair()
    a.tell("leave", b, 1000)
    assert a.popen.wait() == 0
    eventually(lambda: b.sum() == 1000)


@pytest.mark.parametrize("limited", ["initiator", "target"])
def test_little_locked_memory_means_copying(guest, limited):
    a = guest.actor(0, *(locking(64) if limited == "initiator" else []))
    b = guest.actor(1, *(locking(64) if limited == "target" else []))
    assert a.ask("copy", b, MIB // 4, 1) == (2, 0)
    assert (b.stat("bytes_direct"), b.stat("bytes_streamed")) == (0, MIB // 4)
    assert (a.log() + b.log()).count("limited to 64 KiB; raise the limit with") == 1


def test_no_locked_memory_means_tcp_or_an_error(guest):
    a = guest.actor(0, *locking(0), PTL_NALS="")
    b, insistent = guest.actor(1, PTL_NALS=REMOTE), guest.actor(1)
    assert a.ask("add", b, 1) == b.ask("add", a, 1) == (1, 0)
    assert a.nal(b) == b.nal(a) == "tcp"
    assert insistent.ask("add", a, 1) == (0, 1)
    assert "ulimit -l" in a.log() and "ulimit -l" in insistent.log()


def test_info_warns_of_little_locked_memory(build_dir):
    info = f"PTL_IFACE_NAME=veth0 {{}} {build_dir}/bin/portals info"
    assert "may lock only 64 KiB" in shell(info.format(" ".join(locking(64))))
    assert "may lock only" not in shell(info.format("prlimit --memlock=65536"))  # CAP_IPC_LOCK lifts the limit


def test_a_waiter_sleeps(guest):
    a, b = guest.pair()
    assert a.ask("add", b, 1) == (1, 0)
    b.tell("heard")

    def wakes():
        threads = Path(f"/proc/{b.popen.pid}/task").glob("*/status")
        text = "".join(thread.read_text() for thread in threads)
        return text.count("(running)"), re.findall(r"ctxt_switches:.*", text)

    def asleep():
        before = wakes()
        time.sleep(0.5)
        return before[0] == 0 and wakes() == before

    eventually(asleep)
    assert a.ask("loose", b, 8, 42) == (1, 0)
    assert b.numbers() == (8, 42)


def test_a_stopped_peer_goes_on_where_it_was(guest):
    a, b = guest.pair()
    a.tell("add", b, 0)
    eventually(b.sum)
    os.kill(b.popen.pid, signal.SIGSTOP)
    time.sleep(1)
    os.kill(b.popen.pid, signal.SIGCONT)
    a.tell()
    added, failed = a.numbers()
    assert (b.sum(), failed) == (added, 0)


def test_a_gateway_from_tcp_to_verbs(guest, build_dir):
    command = [build_dir / "bin" / "portals", "router", "--iface=lo=tcp", "--iface=veth0=verbs"]
    router = Actor(guest, command, {"PTL_KEY": "the guest's"})
    assert "routing on lo" in router.answer(), router.log()
    a = guest.actor(0, PTL_IFACE_NAME="lo", PTL_NALS="tcp", PTL_ROUTES="198.51.100.0/24 via 127.0.0.1")
    b = guest.actor(1, PTL_ROUTES="127.0.0.0/8 via 198.51.100.1")
    for one, other in [(a, b), (b, a)]:
        assert one.ask("add", other, 64) == (64, 0)
        assert one.ask("copy", other, MIB + 1, 1) == (2, 0)
        assert (one.nal(other), one.stat("bytes_direct")) == ("routed", 0)


# This comes last, since the device does not come back.
def test_a_device_that_is_removed_gives_way_to_tcp(guest):
    """Last, since the guest is left with one device."""
    a, b = guest.default_pair()
    assert a.ask("add", b, 1) == (1, 0)
    # The removal ends only when librdmacm lets go of the device, at the process's exit.
    removal = subprocess.Popen(["rdma", "link", "delete", "rxe0"], env={"PATH": PATH})
    eventually(lambda: "has failed or been removed" in a.log())
    assert a.ask("add", b, 1) == (1, 0)
    assert a.nal(b) == "tcp"
    for actor in (a, b):
        actor.kill()
    assert removal.wait() == 0
