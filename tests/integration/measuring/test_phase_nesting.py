"""Phases in all the ways that Python runs code. Each script also runs outside a trial."""

import asyncio
import functools
import inspect
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest.mock import Mock

import pytest

from rigbench import phase, probe

# Another interpreter may be named, since the probe runs in the workload's.
PYTHON = os.environ.get("RIGBENCH_TEST_PYTHON", sys.executable)
PRELUDE = """
import os, sys, time
from rigbench import metric, phase
def count(n): metric("samples", n)
def work(name, n=1):
    with phase(name): count(n)
"""


@pytest.fixture
def script(run):
    def trial(source, *, also_outside=True):
        path = run.folder / "script.py"
        path.write_text(PRELUDE + textwrap.dedent(source))
        command = [PYTHON, "-S", str(path)]
        if also_outside:
            env = {**os.environ, "PYTHONPATH": str(Path(probe.__file__).parents[1])}
            done = subprocess.run(command, env=env, capture_output=True, text=True)
            assert (done.returncode, done.stderr) == (0, "")
        record = run(command, timeout_s=120)
        assert (record["status"], run.text("stderr.log")) == ("ok", "")
        assert "bad_event" not in record["flags"]
        return record

    return trial


def samples(trial):
    totals = {}
    for each in trial["phases"]:
        totals[each["name"]] = totals.get(each["name"], 0) + each["reported"].get("samples", 0)
    return totals


def test_every_kind_of_callable_is_timed_while_it_works(script):
    trial = script(
        """
        import asyncio, functools
        def nap(): time.sleep(0.03); count(1)
        async def coroutine(*_): await asyncio.sleep(0.03); count(1)
        def generator(*_): yield; nap(); yield
        async def stream(): yield; await coroutine(); yield
        class Model:
            __call__ = coroutine
            static = phase("static")(staticmethod(coroutine))
            of_class = phase("class")(classmethod(generator))
            method = phase("method")(coroutine)
        @phase
        def bare(): nap()
        async def main():
            await phase("coroutine")(coroutine)()
            await phase("partial")(functools.partial(coroutine, 1))()
            await phase("object")(Model())()
            await Model().static(); await Model().method()
            late = [phase(name)(lambda: coroutine())() for name in ("lambda", "other")]
            task = phase("task")(lambda: asyncio.ensure_future(coroutine()))()
            work("beside", 0)
            await asyncio.gather(task, *late)
            async for _ in phase("stream")(stream)(): count(100)
            async for _ in phase("unfinished")(stream)(): break
            async with phase("block"): await coroutine()
        asyncio.run(main())
        for _ in phase("generator")(generator)(): count(100)
        list(Model.of_class()); list(phase("returned")(lambda: generator())()); bare()
        """
    )
    timed = (
        "coroutine partial object static method lambda other task stream block"
        " generator class returned bare"
    )
    assert samples(trial) == {**dict.fromkeys(timed.split(), 1), "beside": 0, "unfinished": 0}
    assert len(trial["phases"]) == len(samples(trial))
    assert all(p["metrics"]["wall_s"] > 0.029 for p in trial["phases"] if p["name"] in timed)
    assert "phase_unfinished" not in trial["flags"]


def test_a_decorated_function_keeps_its_kind_and_its_protocol():
    @phase("a")
    def echo():
        try:
            return (yield (yield 1))
        except KeyError:
            yield "caught"

    @phase("a")
    async def stream(closed):
        try:
            yield (yield 1)
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    async def consume(closed):
        items = stream(closed)
        got = [await items.asend(None), await items.asend(2)]
        await items.aclose()
        return got

    class Data:
        size = phase("a")(functools.cached_property(lambda _: 3))

    assert Data().size == 3
    assert (inspect.isgeneratorfunction(echo), echo.__name__) == (True, "echo")
    assert inspect.isasyncgenfunction(stream)
    assert (phase("a")(Mock(return_value=1))(), phase("a")(dict)()) == (1, {})
    wrapped, closed = phase("a")(functools.partial(consume)), []
    assert inspect.iscoroutinefunction(wrapped)
    assert (asyncio.run(wrapped(closed)), closed) == ([1, 2], [True])
    first, second = echo(), echo()
    assert [next(first), first.send(2), next(second), second.throw(KeyError())] == [
        *(1, 2, 1, "caught")
    ]
    with pytest.raises(StopIteration, match="3"):
        first.send(3)


def test_a_generator_keeps_its_phase_to_itself(script):
    trial = script(
        """
        import contextlib
        @phase("load")
        def batches():
            for _ in range(3):
                time.sleep(0.01); work("read"); yield
        def plain(name):
            with phase(name):
                for _ in range(2):
                    count(1); yield
        @contextlib.contextmanager
        def stage(name):
            with phase(name): yield
        began = time.monotonic()
        for _ in batches():
            with phase("step"): time.sleep(0.03)
        metric("loop_s", time.monotonic() - began)
        left, right = plain("left"), plain("right")
        for _ in zip(left, right): work("pair")
        with phase("drain"): list(right)
        with stage("stage"): work("inside")
        a, b = phase("a"), phase("b")
        a.__enter__(); b.__enter__(); a.__exit__(None, None, None); b.__exit__(None, None, None)
        work("save")
        kept = plain("kept"); next(kept)
        """
    )
    assert samples(trial) == {
        "load": 3,
        "load/read": 3,
        "step": 0,
        "left": 2,
        "right": 2,
        "pair": 2,
        "drain": 0,
        "stage": 1,
        "stage/inside": 1,
        "a": 0,
        "a/b": 0,
        "save": 1,
        "kept": 1,
    }
    (load,) = (each for each in trial["phases"] if each["name"] == "load")
    assert 0.03 <= load["metrics"]["wall_s"] <= trial["reported"]["loop_s"] - 0.09


def test_tasks_nest_in_the_phase_that_made_them(script):
    trial = script(
        """
        import asyncio
        shared = phase("request")
        async def request():
            with shared:
                await asyncio.sleep(0.01); count(1)
        async def in_thread(name):
            with phase(name):
                await asyncio.sleep(0.01 if name == "a" else 0.1)  # So that they share a thread.
                await asyncio.get_running_loop().run_in_executor(None, work, "io")
                await asyncio.sleep(0.15 if name == "a" else 0)
        async def later(go):
            await go.wait(); work("later")
        async def consumer(queue):
            count(await queue.get())
        async def main():
            await asyncio.gather(*(request() for _ in range(60)))
            work("save")
            go, queue = asyncio.Event(), asyncio.Queue()
            waiting = asyncio.ensure_future(consumer(queue))
            with phase("serve"):
                await asyncio.gather(in_thread("a"), in_thread("b"), request())
                outlives = asyncio.ensure_future(later(go))
                queue.put_nowait(10); await waiting
            go.set(); await outlives
        asyncio.run(main())
        """
    )
    assert samples(trial) == {
        "request": 60,
        "save": 1,
        "serve": 13,
        "serve/request": 1,
        "later": 1,
        "serve/a": 1,
        "serve/a/io": 1,
        "serve/b": 1,
        "serve/b/io": 1,
    }


def test_threads_handlers_and_recursion(script):
    trial = script(
        """
        import atexit, signal, threading
        from concurrent.futures import ThreadPoolExecutor
        def in_thread(function, *args):
            thread = threading.Thread(target=function, args=args)
            thread.start(); return thread
        pool, both = ThreadPoolExecutor(2), threading.Barrier(2)
        pool.submit(int).result()
        for name in ("train", "test"):
            with phase(name):
                list(pool.map(work, ["load"] * 4)); in_thread(count, 10).join()
        def side(name):
            with phase(name):
                both.wait(); in_thread(work, "own").join(); pool.submit(count, 5).result()
                both.wait()
        for thread in [in_thread(side, "a"), in_thread(side, "b")]: thread.join()
        signal.signal(signal.SIGUSR1, lambda *_: work("handler"))
        with phase("signalled"): os.kill(os.getpid(), signal.SIGUSR1); time.sleep(0.01)
        atexit.register(work, "exit")
        @phase("r" * 90)
        def recurse(depth): recurse(depth - 1) if depth else count(1)
        recurse(300)
        """
    )
    assert samples(trial) == {
        "train": 14,
        "train/load": 4,
        "test": 14,
        "test/load": 4,
        "exit": 1,
        "a": 6,
        "a/own": 1,
        "b": 6,
        "b/own": 1,
        "signalled": 1,
        "signalled/handler": 1,
        "r" * 90: 1,
        "r" * 90 + "/" + "r" * 90: 1,
    }
    assert "counts as part of the phase around it" in trial["flag_details"]["too_many_phases"]


def test_workers_count_in_their_parents_phase_however_they_start(script):
    trial = script(
        """
        import multiprocessing, subprocess
        def job(_=None): count(100); work("load")
        if sys.argv[1:]:
            job()
            if sys.argv[1] != "now": open(sys.argv[1], "w").close()
        elif __name__ == "__main__":
            ways = [multiprocessing.get_context(way) for way in ("fork", "spawn", "forkserver")]
            with phase("start"): pools = [way.Pool(1) for way in ways]
            for way, pool in zip(ways, pools):
                with phase(way.get_start_method()):
                    count(100); pool.map(job, [1])
                    worker = way.Process(target=job); worker.start(); worker.join()
                pool.close(); pool.join()
            again = f"{sys.executable} -S {__file__}"
            with phase("subprocess"): subprocess.run([*again.split(), "now"])
            with phase("orphan"):
                done = f"{__file__}.{os.getpid()}"
                os.system(f"{again} {done} &")
                while not os.path.exists(done): time.sleep(0.01)
            with phase("shell"):
                lines = "metric samples 100\\\\nbegin load\\\\nmetric samples 1\\\\nend\\\\n"
                os.system(f"printf '{lines}' > ${{RIGBENCH_EVENTS:-/dev/null}}")
            with phase("os.fork"):
                if not os.fork(): job(); sys.exit()
                os.wait(); count(1000)
        """
    )
    outer = {"fork": 302, "spawn": 302, "forkserver": 302, "os.fork": 1101}
    outer |= dict.fromkeys(("subprocess", "orphan"), 101)
    inner = {f"{name}/load": total % 100 for name, total in outer.items()}
    assert samples(trial) == {"start": 0, "shell": 101, "load": 1, **outer, **inner}
    assert "phase_unfinished" not in trial["flags"]


def test_workers_stay_with_the_task_that_started_them_or_gave_them_work(script):
    trial = script(
        """
        import asyncio, multiprocessing, subprocess
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
        class Pool(ThreadPoolExecutor): pass
        async def side(name, n, pools, both):
            with phase(name):
                for pool in pools: await asyncio.wrap_future(pool.submit(work, "job", n))
                worker = multiprocessing.get_context("spawn").Process(target=count, args=[10 * n])
                worker.start(); worker.join()
                subprocess.run([sys.executable, "-S", __file__, str(100 * n)])
                both.append(name)
                while len(both) < 2: await asyncio.sleep(0.01)
        async def main(*shared):
            await asyncio.gather(side("a", 1, *shared), side("b", 2, *shared))
        if __name__ == "__main__" and sys.argv[1:]:
            count(int(sys.argv[1]))
        elif __name__ == "__main__":
            with ProcessPoolExecutor(1) as processes, Pool(1) as threads:
                asyncio.run(main([processes, threads], []))
        """
    )
    assert samples(trial) == {"a": 112, "a/job": 2, "b": 224, "b/job": 4}


def test_a_shell_holds_its_ranks_and_they_share_their_phases(run):
    (run.folder / "rank.py").write_text(
        PRELUDE + "work('load')\nwith phase('train'): count(5); time.sleep(0.05)"
    )
    rank = f"{PYTHON} -S rank.py"
    trial = run(
        f"echo begin job >$RIGBENCH_EVENTS; {rank} & {rank} & {rank}; wait;"
        " echo end job >$RIGBENCH_EVENTS"
    )
    assert samples(trial) == {"job": 18, "load": 3, "train": 15}


@pytest.mark.parametrize("ahead", ["parent", "child"])
def test_a_rank_that_started_the_others_is_their_peer(script, ahead):
    trial = script(
        f"""
        (a, b), (c, d) = os.pipe(), os.pipe()
        child = os.fork()
        if bool(child) == {ahead == "parent"}:
            if not child: os.read(c, 1)
            work("load")
            with phase("train"): count(10); os.write(b, b"!"); os.read(c, 1)
        else:
            if not child: os.read(a, 1)
            with phase("load"):
                count(1)
                if child: os.write(d, b"!"); os.read(a, 1)
            work("train", 10); os.write(d, b"!")
        if child: os.wait()
        """
    )
    assert samples(trial) == {"load": 2, "train": 20}


def test_a_killed_worker_does_not_hold_its_phase_open(script):
    trial = script(
        """
        for name in ("train", "load"):
            with phase("train"):
                if not os.fork():
                    with phase(name): count(1); os.kill(os.getpid(), 9)
                os.wait()
        work("save")
        """
    )
    assert [each["name"] for each in trial["phases"]] == ["train", "train", "train/load", "save"]
    *others, save = trial["phases"]
    assert all(p["start_s"] + p["metrics"]["wall_s"] <= save["start_s"] for p in others)
    assert "a process died inside 'train/load'" in trial["flag_details"]["phase_unfinished"]


def test_an_installed_probe_of_the_first_version_is_understood(script):
    trial = script(
        """
        with open(os.environ["RIGBENCH_EVENTS"], "w") as pipe:
            for line in ("begin a", "begin a/b", "number a/b samples 3", "end a/b",
                         "number  samples 4", "end a"):
                print(f"@{time.monotonic()}", *line.split(" "), sep="\\t", file=pipe, flush=True)
        """,
        also_outside=False,
    )
    assert samples(trial) == {"a": 7, "a/b": 3}


def test_the_first_version_gets_the_lines_that_it_understands(tmp_path, monkeypatch):
    pipe = tmp_path / "events"
    os.mkfifo(pipe)
    monkeypatch.setenv(probe.EVENTS_VARIABLE, str(pipe))
    with open(pipe, "r+b", buffering=0) as reader:
        with phase("a"), phase("b"):
            probe.metric("samples", 3)
        lines = [line.split("\t")[1:] for line in reader.read(4096).decode().splitlines()]
    count = ["number", "a/b", "samples", "3.0"]
    assert lines == [["begin", "a"], ["begin", "a/b"], count, ["end", "a/b"], ["end", "a"]]
