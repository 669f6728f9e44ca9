import contextlib
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rigbench.linux.pipes import Latch
from rigbench.linux.ports import free_port
from rigbench.nodes import rendezvous
from rigbench.nodes.link import NodeGone
from tests.support.waiting import wait_until


@pytest.fixture
def agents(monkeypatch):
    monkeypatch.setattr(rendezvous, "_START_S", 0)
    port, started = free_port(), []
    nodes = {name: {"address": f"127.0.0.{n}", "port": port} for n, name in enumerate("ab", 1)}
    with contextlib.closing(Latch()) as cancelled, ThreadPoolExecutor() as pool:

        def start(node, key="key", timeout_s=30):
            others = {"leaders": ["a"] * (node == "b"), "followers": ["b"] * (node == "a")}
            given = {"key": key, "nodes": nodes, "timeout_s": timeout_s, **others}
            started.append(pool.submit(rendezvous.connect, node, given, cancelled))
            return started[-1]

        start.port, start.cancelled = port, cancelled
        yield start
        cancelled.set()
    for link in (link for f in started if not f.exception() for link in f.result().values()):
        link.close()


@pytest.fixture
def links(agents):
    a, b = agents("a"), agents("b")
    return a.result()["b"], b.result()["a"]


def connection_to(address, port):
    with contextlib.suppress(ConnectionRefusedError):
        return socket.create_connection((address, port))


def test_strangers_neither_join_nor_hold_up_the_nodes_and_the_port_is_then_closed(agents):
    leader = agents("a")
    with wait_until(lambda: connection_to("127.0.0.1", agents.port)):  # It stays silent.
        assert not connection_to("127.0.0.2", agents.port)
        for seed in range(5):
            with connection_to("127.0.0.1", agents.port) as noisy:
                noisy.sendall(random.Random(seed).randbytes(200))
        with pytest.raises(NodeGone, match=r"b could not reach a at 127\.0\.0\.1"):
            agents("b", key="another run's", timeout_s=0.2).result()
        assert not leader.done()
        assert list(agents("b").result(timeout=4)) == ["a"] and list(leader.result()) == ["b"]
    assert not connection_to("127.0.0.1", agents.port)


@pytest.mark.parametrize("fault", ["changed", "repeated"])
def test_a_message_that_was_changed_or_played_again_ends_the_link(agents, links, fault):
    a, b = links
    b.send("ended", failed=True)
    frame = a._connection.recv(4096, socket.MSG_PEEK)
    if fault == "changed":
        a._connection.recv(len(frame))
        frame = frame.replace(b"true", b"null")
    else:
        assert a.receive(agents.cancelled)["failed"]
    b._connection.sendall(frame)
    with pytest.raises(NodeGone, match="not signed with the run's key"):
        a.receive(agents.cancelled)


def test_a_folder_arrives_whole(agents, links, tmp_path):
    files = {"empty": b"", "ä b/large": random.Random(1).randbytes(5 * 2**20 + 1)}
    for name, content in files.items():
        (tmp_path / "sent" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "sent" / name).write_bytes(content)
    with ThreadPoolExecutor() as pool:
        pool.submit(links[1].send_folder, tmp_path / "sent")
        links[0].receive_folder(tmp_path / "got", agents.cancelled)
    assert {name: (tmp_path / "got" / name).read_bytes() for name in files} == files


def test_the_other_clock_is_read_within_the_error_that_is_given(agents, links):
    a, b = links

    def answer():
        while (kind := b.receive_now()["kind"]) != "go":
            if kind == "ping":
                b.send("pong", now=time.monotonic() + 100_000)

    with ThreadPoolExecutor() as pool:
        pool.submit(answer)
        a.probe()  # Its answer is still on the way, as when a window has just closed.
        clock = a.read_clock(agents.cancelled)
        a.send("go")
    assert abs(clock.ahead_s - 100_000) <= clock.error_s < 1
