"""Gateways between network namespaces, none of which forwards IP."""

import signal
import sys

import pytest
from gateways import Site
from lab import PATIENCE, eventually

MIB = 1 << 20


@pytest.fixture
def site(tmp_path, build_dir, monkeypatch):
    monkeypatch.setenv("PTL_ROUTES", "10.2.0.0/16 via 10.1.0.254; 10.1.0.0/16 via 10.2.0.254")
    site = Site(tmp_path, build_dir)
    yield site
    site.close()


@pytest.fixture
def hosts(site):
    return site.host_on(1), site.host_on(2)


@pytest.fixture
def middle(site):
    return site.host_on(1, 2, number=254)


@pytest.fixture
def two_gateways(site, middle, monkeypatch):
    routes = "10.2.0.0/16 via 10.1.0.253, 10.1.0.254; 10.1.0.0/16 via 10.2.0.253, 10.2.0.254"
    monkeypatch.setenv("PTL_ROUTES", routes)
    return {"10.1.0.253:1023": site.router(site.host_on(1, 2, number=253)), "10.1.0.254:1023": site.router(middle)}


@pytest.fixture
def two_hops(site, monkeypatch):
    """Networks 1 and 2, with network 3 between them. Each gateway sends the unknown to the other."""
    site.router(site.host_on(1, 3, number=254), PTL_ROUTES="10.2.0.0/15 via 10.3.0.253; 10.9.0.0/16 via 10.3.0.253")
    site.router(site.host_on(2, 3, number=253), PTL_ROUTES="default via 10.3.0.254", ifaces=["eth0=udp", "eth1"])
    monkeypatch.setenv("PTL_ROUTES", "default via 10.1.0.254; 10.1.0.0/16 via 10.2.0.253")


def test_conformance_through_one_gateway(site, hosts, middle):
    site.router(middle)
    site.conformance(hosts, "--env", "PTL_NALS=tcp")


@pytest.mark.usefixtures("two_hops")
def test_conformance_through_two_hops_from_tcp_to_udp(site, hosts):
    site.conformance(hosts, "--env", "0:PTL_NALS=tcp", "--env", "1:PTL_NALS=udp")


@pytest.mark.usefixtures("two_hops")
def test_ping_shows_the_route_or_the_failure(site, hosts):
    target = hosts[1].actor(PTL_NALS="udp")
    result = site.portals(hosts[0], "ping", target)
    assert (result["nal"], result["route"]) == ("routed", ["10.1.0.254:1023", "10.3.0.253:1023"])
    assert site.portals(hosts[0], "ping", "10.2.0.253:1023")["route"] == result["route"][:1]
    for address, env, reason in [
        ("10.2.0.1:5", {}, "no process listens at 10.2.0.1:5"),
        ("10.9.0.1:5", {}, "loop"),
        ("10.8.0.1:5", {}, "10.1.0.254:1023 has no route"),
        (target, {"PTL_KEY": "a stranger's"}, "key was refused at 10.1.0.254:1023"),
        (target, {"PTL_ROUTES": "default via 10.1.0.254:9"}, "10.1.0.254:9 cannot be reached"),
        (hosts[1].actor(PTL_ROUTES="", PTL_NALS="udp"), {}, "needs a route back"),
    ]:
        assert reason in site.portals(hosts[0], "ping", address, **env)["error"]
    a = hosts[0].actor()
    assert a.ask("add", f"{0x0A090001}:5", 3) == (0, 3)
    assert "loop" in a.log()


def test_neighbours_stay_direct(site, hosts, middle):
    site.router(middle, ifaces=["eth0=tcp", "eth1=tcp,udp"])
    a, near, far = hosts[0].actor(), site.host_on(1, number=2).actor(), hosts[1].actor(PTL_NALS="udp")
    for peer in (near, far):
        assert a.ask("copy", peer, 3 * MIB, 2) == (4, 0)
    assert (a.nal(near), a.nal(far)) == ("tcp", "routed")


def advances(actor):
    before = actor.sum()
    eventually(lambda: actor.sum() > before + 64)


@pytest.mark.parametrize("how", ["killed", "drained", "stopped", "cut off"])
def test_losing_one_of_two_gateways_during_fetch_adds(site, hosts, two_gateways, how):
    a, b = (host.actor(PTL_TIMEOUT="10") for host in hosts)
    a.tell("add", b, 0)  # it checks that each fetches the next number
    advances(b)
    [used] = site.gateways_used(hosts[0], a).values()
    router = two_gateways[used]
    if how == "cut off":
        site.switch.run(f"ip link set {router.host.port}n2 nomaster")
    else:
        router.popen.send_signal({"killed": signal.SIGKILL, "drained": signal.SIGTERM, "stopped": signal.SIGSTOP}[how])
    eventually(lambda: list(site.gateways_used(hosts[0], a).values()) == list(two_gateways.keys() - {used}))
    advances(b)
    if how == "drained":
        assert router.popen.wait(PATIENCE) == 0
    a.tell()
    assert a.numbers() == (b.sum(), 0)


@pytest.mark.parametrize("nal", ["tcp", "udp"], indirect=True)
@pytest.mark.usefixtures("nal")
def test_what_timed_out_does_not_take_effect_when_its_target_resumes(site, hosts, middle):
    site.router(middle)
    a, b = hosts[0].actor(PTL_TIMEOUT="3"), hosts[1].actor()
    assert a.ask("add", b, 1) == (1, 0)
    b.stop()
    assert a.ask("add", b, 5) == (0, 5)
    b.popen.send_signal(signal.SIGCONT)
    assert a.ask("add", b, 1) == (1, 0)
    assert b.sum() == 2


def test_peers_are_shared_and_return(site, hosts, two_gateways):
    a, peers = hosts[0].actor(5), [hosts[1].actor(pid) for pid in range(10, 22)]
    assert a.ask("greet", *peers) == (12, 0)
    assert set(site.gateways_used(hosts[0], a).values()) == set(two_gateways)
    (_, router), (other, _) = two_gateways.items()
    router.kill()
    assert a.ask("greet", *peers) == (12, 0)
    assert set(site.gateways_used(hosts[0], a).values()) == {other}
    site.router(router.host)
    eventually(lambda: set(site.gateways_used(hosts[0], a).values()) == set(two_gateways))
    assert a.ask("greet", *peers) == (12, 0)
    assert [peer.sum() for peer in peers] == [3] * 12


def test_the_only_gateway_restarts(site, hosts, middle):
    router = site.router(middle)
    a, b = (host.actor() for host in hosts)
    a.tell("add", b, 0)
    advances(b)
    router.kill()
    site.router(middle)
    advances(b)
    a.tell()
    assert a.numbers() == (b.sum(), 0)


def test_floods_both_ways_with_the_fewest_credits(site, hosts, middle):
    site.router(middle, "--credit=1", "--buffer=1")
    a, b = (host.actor() for host in hosts)
    for command, result in [(("copy", MIB // 8, 2), (4, 0)), (("add", 1000), (1000, 0))]:
        for one, other in [(a, b), (b, a)]:
            one.tell(command[0], other, *command[1:])
        assert (a.numbers(), b.numbers()) == (result, result)


def test_a_slow_receiver_stops_nobody_else_and_buffers_stay_bounded(site, hosts, middle):
    router = site.router(middle, "--buffer=2", "--metrics=0")
    slow_host = site.host_on(2, number=2)
    site.switch.run(f"tc qdisc add dev {slow_host.port}n2 root tbf rate 1mbit burst 16k latency 100ms")
    slow, quick = slow_host.actor(), hosts[1].actor()
    # Every request must be ahead of the first sender's data, which takes the slow link a quarter of a minute.
    senders = [hosts[0].actor() for _ in range(5)]
    assert [sender.ask("copy", slow, 8, 1) for sender in senders] == [(2, 0)] * 5
    slow.popen.send_signal(signal.SIGSTOP)
    for sender in senders:
        sender.tell("copy", slow, 8 * MIB, 1)
    eventually(
        lambda: all(site.portals(hosts[0], "stat", s.popen.pid)[0]["stats"]["messages_sent"] == 3 for s in senders)
    )
    slow.popen.send_signal(signal.SIGCONT)
    eventually(lambda: site.counts(router)["tunnels_cut_total"] > 0)
    assert hosts[0].actor().ask("copy", quick, 4 * MIB, 2) == (4, 0)
    assert site.counts(router)["buffered_bytes"] <= 2 * MIB
    assert router.ready["metrics"].startswith("http://127.0.0.1:")
    fetch = "import sys, urllib.request as u; print(u.build_opener(u.ProxyHandler({})).open(sys.argv[1]).read())"
    assert "portals_router_tunnels_cut_total{" in middle.run(f"{sys.executable} -c '{fetch}' {router.ready['metrics']}")


def test_mistakes_in_the_routers_options(site, middle):
    for options, env, reason in [
        ([], {}, "name the interfaces"),
        (["--iface=eth7"], {}, "eth0, eth1"),
        (["--iface=eth0=tpc"], {}, 'no NAL "tpc"'),
        (["--iface=eth0=shm"], {}, "needs tcp, udp or verbs"),
        (["--iface=eth0", "--credit=0"], {}, "--credit goes from 1"),
        (["--iface=eth0", "--iface=eth1"], {"PTL_ROUTES": "default via 10.7.0.1"}, "10.7.0.1"),
    ]:
        assert reason in site.portals(middle, "router", *options, **env)["error"]
