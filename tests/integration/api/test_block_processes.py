"""However a block starts processes, it gives one whole record with all that they report."""

import json
from pathlib import Path

import pytest

from tests.integration.api.scripts import said


def test_forks_that_leave_through_the_block_write_nothing_and_end_nothing():
    reported, phases, gauge, statuses = said("""
        from rigbench.api import Gauge
        statuses = []
        options = dict(writers=["json", "csv"], monitors=[Gauge("fan_rpm", lambda: 5)])
        with measure(interval=0.001, **options) as m:
            time.sleep(0.3)  # Rows gather in buffers, and the sampler often holds its lock.
            for way in ("exit", "raise", "go on") * 3:
                if not (pid := os.fork()):
                    metric("samples", 1)
                    if way == "go on":
                        break
                    sys.exit(3) if way == "exit" else 1 / 0
                statuses.append(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            else:
                with phase("later"):
                    metric("samples", 100)
        if not pid:
            sys.exit(7 if m.metrics["wall_s"] is None and "forked" in m.missing["wall_s"] else 8)
        say(m.reported, [each["name"] for each in m.phases], m.metrics["fan_rpm"], statuses)
    """)
    assert (reported, phases, statuses) == ({"samples": 109}, ["later"], [3, 1, 7] * 3)
    assert gauge == pytest.approx(5)
    (record,) = Path().glob("*.json")
    assert json.loads(record.read_text())["status"] == "ok"
    for name in ("samples.csv", "monitors/fan_rpm.csv"):
        rows = (record.with_suffix("") / name).read_text().splitlines()[1:]
        times = [float(row.partition(",")[0]) for row in rows]
        assert times and times == sorted(times)


def test_children_report_to_the_block_however_and_whenever_they_were_started():
    first, second, environment = said("""
        def work(name):
            with phase(name):
                metric("samples", 1)
        def figures(m):
            return m.reported["samples"], sorted(each["name"] for each in m.phases)

        if __name__ == "__main__":
            ways = ("fork", "forkserver", "spawn")
            pools = {way: multiprocessing.get_context(way).Pool(1) for way in ways}
            with measure() as first:
                for way in ways:
                    child = multiprocessing.get_context(way).Process(target=work, args=[way])
                    child.start(), child.join()
                source = "import rigbench; rigbench.metric('samples', 10)"
                subprocess.run([sys.executable, "-c", source])
                os.system('echo metric samples 100 > "$RIGBENCH_EVENTS"')
            for way, pool in pools.items():
                pool.apply(work, ["between"])
            with measure() as second:
                for way, pool in pools.items():
                    pool.apply(work, [way])
            say(figures(first), figures(second), os.environ.get("RIGBENCH_EVENTS"))
    """)
    assert first == [113, ["fork", "forkserver", "spawn"]]
    assert second == [3, ["fork", "forkserver", "spawn"]]
    assert environment is None


def test_a_forked_child_may_measure_a_block_of_its_own():
    outer, inner = said("""
        def work():
            with measure() as m:
                metric("samples", 2)
            open("inner", "w").write(json.dumps(m.reported))
        with measure() as m:
            metric("samples", 1)
            os.waitpid(forked(work), 0)
        say(m.reported, json.load(open("inner")))
    """)
    assert (outer, inner) == ({"samples": 3}, {"samples": 2})


def test_a_benchmarks_forks_have_no_say_in_its_outcome():
    value, record = said("""
        results = []
        @benchmark(writers=results.append)
        def work():
            pid = os.getpid()
            for way in ("exit", "return"):
                if not os.fork():
                    time.sleep(0.05 if way == "exit" else 0)
                    metric("samples", 1)
                    return sys.exit(3) if way == "exit" else "the fork's"
            statuses = sorted(os.waitstatus_to_exitcode(os.wait()[1]) for _ in "12")
            time.sleep(0.3)
            return statuses
        say(work(), results[0].record)
    """)
    assert (value, record["status"], record["reported"]) == ([0, 3], "ok", {"samples": 2})
    assert record["function"]["metrics"]["wall_s"] > 0.35


def test_a_generator_left_unfinished_is_recorded_when_the_program_ends(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    said("""
        @measure(writers="json")
        def batches():
            yield from range(3)
        unfinished = batches()
        say(next(unfinished))
    """)
    (record,) = Path().glob("*.json")
    assert json.loads(record.read_text())["error"] == "the program ended before the block did"
    assert not list((tmp_path / "tmp").iterdir())


def test_a_program_that_closes_its_descriptors_keeps_the_files_that_take_their_place():
    (reported,) = said("""
        os.closerange(3, 100)
        mine = [open("mine", "w") for _ in range(9)]
        print("kept", end="", file=mine[0], flush=True)
        with measure() as m:
            os.waitpid(forked(metric, "samples", 1), 0)
        say(m.reported)
    """)
    assert (reported, Path("mine").read_text()) == ({"samples": 1}, "kept")


def test_blocks_leave_no_zombies_to_a_program_that_adopts_orphans():
    (children,) = said("""
        import ctypes, psutil
        ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # Like the first process of a container.
        with measure(): pass
        say(len(psutil.Process().children()))
    """)
    assert children == 0
