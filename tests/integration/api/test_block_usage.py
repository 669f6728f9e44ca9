"""A block's memory and CPU time are its own, whatever came before it or is around it."""

import sys
from pathlib import Path

from tests.integration.api.scripts import said, script
from tests.support.trials import MIB, measure


def test_a_peak_is_exact_after_a_higher_one_and_in_nested_blocks():
    base, after, outer, inner, sibling, later = said("""
        with measure() as base:
            pass
        spike(400)
        with measure(interval=60) as after:
            spike(200)
        with measure(interval=60) as outer:
            spike(150)
            with measure(interval=60) as inner:
                spike(50)
        def other():
            with measure(interval=60):
                pass
        with measure(interval=60) as sibling:
            spike(100)
            thread = threading.Thread(target=other)
            thread.start(), thread.join()
        with measure() as later:
            pass
        say(*map(mib, (base, after, outer, inner, sibling, later)))
    """)
    for peak, truth in ((after, 200), (outer, 150), (inner, 50), (sibling, 100), (later, 0)):
        assert base + truth - 5 < peak < base + truth + 10


def test_a_block_leaves_the_peak_of_the_trial_and_of_its_parents_block(tmp_path):
    script("""
        def work():
            spike(200)
            with measure():
                pass
            os.write(done, b"!"), os.read(over, 1)
        (is_done, done), (over, end) = os.pipe(), os.pipe()
        spike(300)
        with measure(interval=60) as m:
            pid = forked(work)
            os.read(is_done, 1)
        os.write(end, b"!"), os.wait()
        open("peak", "w").write(str(mib(m)))
    """)
    trial = measure(Path.cwd(), {}, f"{sys.executable} main.py", "--interval", "60")
    assert 300 * MIB < trial["metrics"]["peak_memory_bytes"] < 350 * MIB
    assert 200 < float(Path("peak").read_text()) < 260
    assert "bad_event" not in trial["flags"]


def test_childrens_peaks_count_only_from_the_blocks_start():
    base, short, hidden, small, warm, reaped = said("""
        def figures(m):
            return mib(m), "peak_memory_sampled" in m.record["flags"]
        def run(mib):
            subprocess.run([sys.executable, "-S", "-c", f"b'x' * ({mib} * 2**20)"])
        with measure() as base:
            pass
        spike(300)  # A child of vfork takes its parent's mark for its own.
        with measure(interval=60) as short:
            run(200)
        with measure(interval=60) as hidden:
            run(100)
        with measure() as small:
            subprocess.run("true")
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(spike, [250])
            with measure(interval=60) as warm:
                pool.apply(spike, [100])
        pid = forked(spike, 300)
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        with measure() as reaped:
            os.waitpid(pid, 0)
        say(mib(base), *map(figures, (short, hidden, small, warm, reaped)))
    """)
    assert 200 < short[0] < 220 + base and not short[1]
    assert hidden[0] < 120 + base and (hidden[0] > 100 or hidden[1])
    assert small[0] < base + 10 and not small[1]
    assert 100 < warm[0] < 120 + base and not warm[1]
    assert reaped[0] < base + 10


def test_cpu_time_is_what_children_burn_during_the_block():
    reaped, running, left, daemon, ignored = said("""
        def figures(m):
            return m.metrics["cpu_s"], "cpu_time_incomplete" in m.record["flags"]
        (is_done, done), (over, end) = os.pipe(), os.pipe()
        def work(seconds):
            burn(seconds), os.write(done, b"!"), os.read(over, 1)

        pid = forked(work, 0.3)
        os.read(is_done, 1)
        with measure() as reaped:
            os.write(end, b"!"), os.waitpid(pid, 0)

        with measure() as running:
            pid = forked(work, 0.3)
            os.read(is_done, 1)
        os.write(end, b"!"), os.waitpid(pid, 0)

        # A grandchild with a past loses its parent, and so leaves the tree.
        parent = forked(lambda: (forked(work, 0.4), signal.pause()))
        os.read(is_done, 1)
        with measure() as left:
            os.kill(parent, 9), os.waitpid(parent, 0)
            burn(0.3)
        os.write(end, b"!")

        over, end = os.pipe()
        with measure() as daemon:
            os.waitpid(forked(lambda: (os.setsid(), forked(work, 0.3))), 0)
            os.read(is_done, 1)
        os.write(end, b"!")

        over, end = os.pipe()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        with measure(interval=0.01) as ignored:
            pid = forked(lambda: (burn(0.3), time.sleep(0.3)))
            while os.path.exists(f"/proc/{pid}"):
                time.sleep(0.05)
        say(*map(figures, (reaped, running, left, daemon, ignored)))
    """)
    assert reaped[0] < 0.1 and not reaped[1]
    for seconds, is_flagged in (running, daemon):
        assert 0.29 < seconds < 0.45 and not is_flagged
    assert 0.2 < left[0] < 0.45
    assert 0.25 < ignored[0] < 0.45 and ignored[1]
