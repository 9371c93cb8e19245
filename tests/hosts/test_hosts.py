"""tcp and udp between real network stacks, on networks that misbehave."""

import signal
import subprocess
import time

import pytest
from lab import Lab, eventually

MIB = 1 << 20


@pytest.fixture
def lab(tmp_path, build_dir):
    lab = Lab(tmp_path, build_dir / "bin" / "actor")
    yield lab
    lab.close()


@pytest.fixture
def hosts(lab):
    return lab.host(), lab.host()


@pytest.fixture(params=["tcp", "udp"])
def net(request, monkeypatch):
    monkeypatch.setenv("PTL_NALS", request.param)
    return request.param


def test_defaults_mix_shm_and_tcp(hosts, tmp_path):
    """No setting at all: the hosts only share a home folder."""
    env = {"PTL_IFACE_NAME": "", "PTL_KEY": "", "XDG_CONFIG_HOME": str(tmp_path)}
    hosts[0].run("ip route add default dev eth0")
    a, near, far = (host.actor(**env) for host in [hosts[0], *hosts])
    for peer in (near, far):
        assert a.ask("copy", peer, 3 * MIB, 2) == (4, 0)
    assert (a.nal(near), a.nal(far)) == ("shm", "tcp")
    assert a.log() + near.log() + far.log() == ""


def test_conformance_with_shm_within_hosts(hosts, net, build_dir):
    """Even ranks are on one host and odd ones on the other, at Ethernet's MTU."""
    command = [*hosts[0].enter, build_dir / "bin" / "conformance", "--nal", net]
    for side, host in enumerate(hosts):
        command += ["--netns", f"{side}:/proc/{host.pid}/ns/net"]
    for setting in [f"PTL_NALS=shm,{net}", "PTL_IFACE_NAME=eth0"]:
        command += ["--env", setting]
    cases = ["every_length", "everyone_*", "rule01*", "rule15*", "rule19*", "stopped_*"]
    done = subprocess.run([*command, *cases], capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("ok ") > len(cases)


@pytest.mark.usefixtures("net")
def test_five_percent_loss(hosts):
    a, b = (host.actor() for host in hosts)
    for host in hosts:
        host.run("ip link set eth0 gso_max_segs 1")  # so that packets are lost singly
        host.lose(5)
    assert a.ask("add", b, 640) == (640, 0)
    assert a.ask("copy", b, MIB + 1, 1) == (2, 0)
    assert b.sum() == 640
    assert all(host.packets_lost() > 0 for host in hosts)


def test_a_connection_cut_100_times(hosts):
    a, b = (host.actor() for host in hosts)
    a.tell("add", b, 0)
    for cut in range(100):
        before = b.sum()
        eventually(lambda before=before: b.sum() > before + 64)
        hosts[cut % 2].run("ss --kill --tcp state established")
        eventually(lambda cut=cut: b.stat("reconnects") > cut)
    a.tell()
    assert a.numbers() == (b.sum(), 0)


@pytest.mark.usefixtures("net")
@pytest.mark.parametrize("how", ["silently", "unplugged"])
def test_a_partition_that_heals(hosts, how):
    a, b = (host.actor() for host in hosts)
    a.tell("add", b, 0)
    eventually(b.sum)
    if how == "silently":
        hosts[1].lose(100)
    else:
        hosts[0].run("ip link set eth0 down")
    time.sleep(0.6)
    stalled = b.sum()
    hosts[1].lose(0)
    hosts[0].run("ip link set eth0 up")
    eventually(lambda: b.sum() > stalled + 64)
    a.tell()
    assert a.numbers() == (b.sum(), 0)


@pytest.mark.usefixtures("net")
def test_a_partition_that_does_not_heal_in_time(hosts):
    a, b = hosts[0].actor(PTL_TIMEOUT="1"), hosts[1].actor()
    a.tell("add", b, 0)
    eventually(b.sum)
    hosts[1].lose(100)
    succeeded, failed = a.numbers()
    assert failed > 0
    assert "does not answer" in a.log()
    total = b.sum()
    assert succeeded <= total <= succeeded + failed

    # What failed does not turn up late, and what is new works.
    hosts[1].lose(0)
    time.sleep(0.5)
    assert a.ask("add", b, 10) == (10, 0)
    assert b.sum() == total + 10
    assert b.ask("add", a, 10) == (10, 0)


@pytest.mark.usefixtures("net")
def test_a_slow_link_outlasts_the_timeout(hosts):
    a, b = (host.actor(PTL_TIMEOUT="1") for host in hosts)
    hosts[0].throttle("2mbit")
    assert a.ask("copy", b, 400_000, 1) == (2, 0)


@pytest.mark.usefixtures("net")
def test_a_stopped_peer_catches_up(hosts):
    a, b = (host.actor() for host in hosts)
    a.tell("add", b, 0)
    eventually(b.sum)
    b.popen.send_signal(signal.SIGSTOP)
    time.sleep(0.3)
    b.popen.send_signal(signal.SIGCONT)
    a.tell()
    assert a.numbers() == (b.sum(), 0)


@pytest.mark.usefixtures("net")
def test_sigkill_in_mid_transfer_fails_it_without_the_timeout(hosts):
    a, b = (host.actor(PTL_TIMEOUT="1h") for host in hosts)
    hosts[0].throttle("50mbit")
    a.tell("copy", b, 32 * MIB, 1)
    eventually(lambda: b.stat("bytes_streamed"))
    b.kill()
    assert a.numbers() == (0, 1)
    assert "no process listens there" in a.log()


@pytest.mark.usefixtures("net")
@pytest.mark.parametrize("noticed", [True, False])
def test_restart_at_the_same_address(hosts, noticed):
    a, b = hosts[0].actor(), hosts[1].actor(7)
    assert a.ask("add", b, 5) == (5, 0)
    time.sleep(0.1)  # for the last acknowledgements
    hosts[0].lose(0 if noticed else 100)
    b.kill()
    again = hosts[1].actor(7)
    hosts[0].lose(0)
    assert again.address == b.address
    assert a.ask("add", again, 3) == (3, 0)
    assert again.sum() == 3


@pytest.mark.usefixtures("net")
def test_sixteen_ranks_all_send_first(lab):
    ranks = [host.actor() for host in [lab.host() for _ in range(4)] * 4]
    for rank in ranks:
        rank.tell("greet", *(other for other in ranks if other is not rank))
    assert [rank.numbers() for rank in ranks] == [(15, 0)] * 16
    assert [rank.sum() for rank in ranks] == [15] * 16


@pytest.mark.usefixtures("net")
def test_what_was_reported_sent_survives_exit(hosts):
    a, b = (host.actor() for host in hosts)
    hosts[1].lose(5)
    a.tell("leave", b, 20_000)
    assert a.popen.wait(timeout=60) == 0
    assert b.sum() == 20_000


@pytest.mark.usefixtures("net")
def test_hosts_with_different_homes_are_told_to_share_the_key(hosts, tmp_path):
    def start(i):
        return hosts[i].actor(PTL_KEY="", XDG_CONFIG_HOME=str(tmp_path / str(i)))

    a, b = start(0), start(1)
    assert a.ask("add", b, 1) == (0, 1)
    assert b.sum() == 0
    assert "copy the key file" in a.log()
    eventually(lambda: "copy the key file" in b.log())  # it answers before it logs

    key = (tmp_path / "0/portals/key").read_text()
    (tmp_path / "1/portals/key").write_text(key)
    assert a.ask("add", start(1), 1) == (1, 0)


@pytest.mark.usefixtures("net")
def test_no_route_fails_without_the_timeout(hosts):
    a, b = (host.actor(PTL_TIMEOUT="1h") for host in hosts)
    hosts[0].run("ip route flush dev eth0")
    assert a.ask("add", b, 1) == (0, 1)
    assert "no route" in a.log()


@pytest.mark.usefixtures("net")
def test_running_out_of_ports(hosts):
    hosts[0].actor(PTL_PORT_RANGE="5000")
    second = hosts[0].launch(PTL_PORT_RANGE="5000")
    assert second.answer() == ""
    assert "no port is free in PTL_PORT_RANGE=5000-5000" in second.log()


def test_running_out_of_local_ports(hosts):
    hosts[0].run("echo 40000 40000 >/proc/sys/net/ipv4/ip_local_port_range")
    first, second = (hosts[0].actor(pid) for pid in (1, 2))
    b = hosts[1].actor()
    assert first.ask("add", b, 1) == (1, 0)
    assert second.ask("add", b, 1) == (0, 1)
    assert "out of local ports" in second.log()


@pytest.mark.usefixtures("net")
def test_an_mtu_that_shrinks(hosts):
    a, b = (host.actor() for host in hosts)
    assert a.ask("copy", b, MIB, 1) == (2, 0)
    for host in hosts:
        host.run("ip link set eth0 mtu 600")
    assert a.ask("copy", b, MIB, 1) == (2, 0)


def test_unreliable_puts(hosts):
    a, b = (host.actor(PTL_NALS="udp") for host in hosts)
    stranger = hosts[1].actor(PTL_NALS="udp", PTL_KEY="another")
    fits = 1500 - 28 - 112
    assert a.ask("loose", b, fits + 1, 41) == (1, 0)
    assert a.ask("loose", b, fits, 42) == (1, 0)
    assert b.ask("heard") == (fits, 42)
    assert a.stat("drop_oversized") == 1

    hosts[1].lose(100)
    assert a.ask("loose", b, 8, 43) == (1, 0)
    eventually(hosts[1].packets_lost)
    hosts[1].lose(0)
    assert a.ask("loose", b, 8, 44) == (1, 0)
    assert b.ask("heard") == (8, 44)

    assert a.ask("loose", stranger, 8, 45) == (1, 0)
    assert a.stat("drop_wrong_key") == 1
    b.kill()
    assert a.ask("loose", b, 8, 46) == (1, 0)
    eventually(lambda: a.stat("drop_no_receiver") == 1)
