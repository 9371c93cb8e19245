"""portals info, ping and stat, against processes on loopback."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import urllib.request

import pytest

# It posts 40 entries, and sends itself one unexpected message and one that is dropped.
SUBJECT = """
import sys, portals
with portals.NI() as ni:
    me = ni.phys_id
    portal, empty = ni.portal(3), ni.portal(4)
    entries = [portal.append(bytearray(8), 0x100 + i, 0x1000, use_once=True) for i in range(40)]
    entries.append(portal.append(bytearray(64), 0, 2**64 - 1, overflow=True))
    source = ni.bind(b"hello")
    source.put(me, 3, 0xBAD)
    source.put(me, 4)
    print(f"{me.nid}:{me.pid}", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def start():
    started = []

    def start(*command, **env):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen(command, env={**os.environ, **env}, text=True, **pipes)
        started.append(process)
        assert select.select([process.stdout], [], [], 60)[0]
        process.first = process.stdout.readline().strip()
        assert process.first, process.stderr.read()
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def subject(start, source_dir, build_dir):
    paths = {"PYTHONPATH": str(source_dir / "bindings" / "python"), "LD_LIBRARY_PATH": str(build_dir / "lib")}
    return lambda **env: start(sys.executable, "-c", SUBJECT, **paths, **env)


@pytest.fixture
def program(build_dir):
    return build_dir / "bin" / "portals"


@pytest.fixture
def portals(program):
    def run(*args, status=0, before=(), **env):
        command = [*before, program, *map(str, args)]
        done = subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True, timeout=60)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout) if "--json" in args else done.stdout + done.stderr

    return run


def test_info_shows_settings_and_nals_but_not_the_key(portals):
    info = portals("info", "--json", PTL_TIMEOUT="5")
    settings = {s["name"]: (s["value"], s["source"]) for s in info["settings"]}
    assert settings["PTL_TIMEOUT"] == ("5", "environment")
    assert settings["PTL_CHECKSUM"] == ("off", "default")
    assert [n["name"] for n in info["nals"] if n["works"]] == ["self", "shm", "tcp", "udp"]
    assert "RDMA" in next(n["reason"] for n in info["nals"] if n["name"] == "verbs")
    assert [i["name"] for i in info["interfaces"] if i["default"]] == ["lo"]
    assert os.environ["PTL_KEY"] not in json.dumps(info) + portals("info")


def test_info_names_what_will_hurt(portals, tmp_path):
    assert "did you mean PTL_TIMEOUT?" in portals("info", PTL_TIMOUT="5")
    assert 'PTL_TIMEOUT="soon"' in portals("info", status=1, PTL_TIMEOUT="soon")
    assert "take verbs out" in portals("info", status=1, PTL_NALS="verbs")
    assert "only 200 descriptors" in portals("info", before=["sh", "-c", 'ulimit -Sn 200; exec "$@"', "sh"])
    key = tmp_path / "key"
    portals("info", PTL_KEY="", PTL_KEY_FILE=str(key))
    assert not key.exists()
    key.write_text("secret")
    key.chmod(0o644)
    assert "chmod 600" in portals("info", status=1, PTL_KEY="", PTL_KEY_FILE=str(key))


def test_info_fails_where_opening_an_ni_would(portals):
    assert "add tcp" in portals("info", status=1, PTL_NALS="shm", PTL_ROUTES="192.0.2.0/24 via 127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as holder:
        assert "widen PTL_PORT_RANGE" in portals("info", status=1, PTL_PORT_RANGE=str(holder.getsockname()[1]))


def test_info_warns_of_denied_copies(portals, build_dir):
    problems = portals("info", "--json", before=[build_dir / "bin" / "conformance", "--deny-copies", "--exec"])
    [denial] = [p for p in problems["problems"] if "copies are denied (operation not permitted)" in p["what"]]
    assert not denial["fatal"] and "SYS_PTRACE" in denial["remedy"]
    assert "not permitted)" not in portals("info")


def test_ping_finds_the_nal_and_disturbs_nothing(portals, subject, nal):
    target = subject()
    before = portals("stat", target.pid, "--json")[0]["stats"]
    result = portals("ping", target.first, "-c", 3, "--json", PTL_NALS="")
    assert (result["nal"], result["route"], len(result["round_trips_us"])) == (nal, [], 3)
    assert f"over {nal}, directly" in portals("ping", result["target"])
    assert portals("stat", target.pid, "--json")[0]["stats"]["messages_received"] == before["messages_received"]


def test_ping_says_why_it_failed(portals, subject, monkeypatch):
    monkeypatch.setenv("PTL_NALS", "tcp")
    target = subject()
    assert "different keys" in portals("ping", target.first, status=1, PTL_KEY="another")
    assert "no process on this host" in portals("ping", target.first, status=1, PTL_NALS="shm")
    target.send_signal(signal.SIGSTOP)
    os.waitpid(target.pid, os.WUNTRACED)
    assert "answer" in portals("ping", target.first, "-t", "200ms", "--json", status=1)["error"]
    assert "may be stopped" in portals("stat", target.pid, status=1)


def test_bad_arguments(portals):
    assert "not NID:PID" in portals("ping", "somewhere", "--json", status=1)["error"]
    assert "name the process as NID:PID" in portals("ping", status=1)
    assert '--iface "missing0": no such interface; those' in portals("router", "--iface", "missing0", status=1)
    assert "--count" in portals("ping", "127.0.0.1:5", "-c", 0, status=1)
    assert "no NI open" in portals("stat", os.getppid(), status=1)
    assert "[HOST:]PORT" in portals("stat", "--metrics", "high", status=1)


def test_stat_shows_why_a_message_did_not_match(portals, subject):
    target = subject()
    [report] = portals("stat", target.pid, "--json")
    portal = report["nis"][0]["portals"][0]
    assert portal["priority"]["count"] == 40
    assert [e["match_bits"] for e in portal["priority"]["oldest"]] == [hex(0x100 + i) for i in range(32)]
    header = {"op": "put", "match_bits": "0xbad", "source": report["address"], "length": 5}
    assert portal["unexpected"] == {"count": 1, "oldest": [header]}
    assert report["stats"]["drop_no_match"] == 1
    text = portals("stat", target.pid)
    assert all(part in text for part in ["match 0xbad", "ignore 0x1000", "from any", "and 8 more", "drop_no_match"])
    assert str(target.pid) in portals("__complete", "stat", "")


def test_stat_watches_peers_and_credits(start, subject, program):
    target = subject(PTL_NALS="tcp")
    watch = start(program, "stat", str(target.pid), "--watch", "-i", "20ms", "--json")
    assert json.loads(watch.first)[0]["peers"] == []
    pinger = subprocess.Popen([program, "ping", target.first, "-c", "60", "-i", "1s"], stdout=subprocess.DEVNULL)
    try:
        peers = next(filter(None, (json.loads(watch.stdout.readline())[0]["peers"] for _ in range(3000))))
    finally:
        pinger.kill()
        pinger.wait()
    assert (peers[0]["nal"], peers[0]["credit"]) == ("tcp", 4 << 20)


def test_metrics_are_on_loopback(start, subject, program):
    target = subject()
    server = start(program, "stat", str(target.pid), "--metrics", ":0", "--json")
    url = json.loads(server.first)["metrics"]
    assert url.startswith("http://127.0.0.1:")
    text = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60).read().decode()
    assert f'process="{target.pid}",reason="no_match"}} 1' in text
    assert f'process="{target.pid}"}} 41' in text
    server.terminate()
    assert server.wait(60) == 0


def test_the_log_goes_from_silent_to_a_line_a_message(subject):
    _, log = subject(PTL_LOG_LEVEL="trace", PTL_NAL="tcp").communicate("", 60)
    assert "did_you_mean=PTL_NALS" in log
    assert (log.count("TRACE msg=sent"), log.count("outcome=matched"), log.count("outcome=drop_no_match")) == (2, 1, 1)
    assert subject(PTL_LOG_LEVEL="silent", PTL_NAL="tcp").communicate("", 60)[1] == ""


@pytest.mark.parametrize(("option", "most"), [("--pid", 1023), ("--credit", 4096), ("--buffer", 1 << 20)])
def test_the_routers_options_end_where_they_are_said_to(portals, option, most):
    assert "no such interface" in portals("router", "--iface", "missing0", option, most, status=1)
    assert f"{option} " in portals("router", "--iface", "missing0", option, most + 1, status=1)
