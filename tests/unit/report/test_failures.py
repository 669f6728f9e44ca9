"""Failures are grouped by their cause, and none is hidden."""

import subprocess
import sys

import pytest

from rigbench.analysis.analysis import Analysis
from rigbench.model.outcome import failure
from rigbench.report import contents, failures
from rigbench.report.document import CodeBlock
from rigbench.report.formats import terminal
from rigbench.store.reader import read_run
from tests.support.error_logs import CAUSED, DURING, ECC, cuda_out_of_memory, torchrun, traceback

NO_MODULE = "ModuleNotFoundError: No module named '{}'"
NO_FILE = "FileNotFoundError: [Errno 2] No such file or directory: '{}'"
LOST_PEER = "RuntimeError: Connection closed by peer [10.0.0.7]:2931"
UNLOADED = traceback("OSError: cannot load the model")
CHILD = traceback("subprocess.CalledProcessError: Command 'x' returned non-zero exit status 1.")
AT_EXIT = "Exception ignored in: <function f at 0x7f3a>\n" + traceback("OSError: closed")
NOISE = "UserWarning: failed to load a plug-in\nstep 1\n"


def ended(stderr, code=1):
    return {"status": "failed", "exit_code": code, "error": failure(code), "stderr": stderr}


def late(stderr):
    return {"status": "timeout", "exit_code": None, "error": "it ran past 60 s", "stderr": stderr}


# For each cause, a text that the report gives for it, and trials that failed by it.
CAUSES = {
    "CUDA out of memory": [
        ended(traceback(cuda_out_of_memory(20))),
        ended(traceback(cuda_out_of_memory(3, "GiB") + " Process 7 has 1 GiB in use.", NOISE)),
        ended(torchrun(traceback(cuda_out_of_memory(9)), others=63)),
        ended(traceback(cuda_out_of_memory(8), prefix="(Worker pid=7) ERROR 01-02 [core.py:3] ")),
    ],
    "ECC error": [
        ended(traceback(ECC) + AT_EXIT),
        ended(
            torchrun(
                traceback(ECC, prefix="[rank3]: ") + traceback(LOST_PEER, prefix="[rank0]: "),
                rank=3,
            )
        ),
    ],
    "'apex'": [ended(traceback(NO_MODULE.format("apex"), file=f)) for f in ("a.py", "/b/c.py")],
    "'h5py'": [ended(traceback(NO_MODULE.format("h5py")) + "srun: error: a: task 0: Exited\n")],
    ".bin": [
        ended(traceback(NO_FILE.format(f))) for f in ("/data/a/x1.bin", "/a b/x27.bin", "x3.bin")
    ],
    "'nvcc'": [ended(traceback(NO_FILE.format("nvcc")))],
    "ninja": [ended(f"sh: 1: {folder}/ninja: not found\n", 127) for folder in ("/opt", "/a/b")],
    "cmake": [ended("sh: 1: /opt/cmake: not found\n", 127)],
    "CUDA error 2": [ended("CUDA error 2 at main.cu:44\n")],
    "CUDA error 700": [ended("CUDA error 700 at main.cu:44\n")],
    "cannot reach": [
        ended(traceback(f"OSError: cannot reach {where}"))
        for where in ("alpha:80 from 0x7f3a", "beta:29500 from 0xdead1", "10.0.0.1:1 from 0x1")
    ],
    "shapes": [ended(traceback(f"ValueError: shapes {s} differ")) for s in ([1, 2], [3, 40, 5])],
    "HTTP Error 404": [ended(traceback("HTTPError: HTTP Error 404"))],
    "HTTP Error 503": [ended(traceback("HTTPError: HTTP Error 503"))],
    "caused by KeyError": [
        ended(traceback("KeyError: 'a'") + j + UNLOADED) for j in (CAUSED, DURING)
    ],
    "caused by EOFError": [ended(traceback("EOFError: empty") + CAUSED + UNLOADED)],
    "caused by nvcc fatal": [ended("nvcc fatal : unknown architecture\n" + CHILD)],
    "AssertionError in <module> of a.py": [ended(traceback("AssertionError", file="/x/a.py"))],
    "AssertionError in <module> of b.py": [ended(traceback("AssertionError", file="/x/b.py"))],
    "No space left": [
        ended("12:01:07 error: /tmp/a: No space left on device\ncleaning up\n"),
        ended(f"{NOISE}9:15:00 error: /b/c: No space left on device\nmake: *** [all] Error 2\n", 2),
    ],
    "libcudnn": [ended("x: error while loading shared libraries: libcudnn.so.8\n", 127)],
    "the data are missing": [ended(f"{before}the data are missing\n") for before in ("", NOISE)],
    "the licence has expired": [ended("the licence has expired\n")],
    "code 3": [ended("", 3)],
    "code 4": [ended("", 4)],
    "the command was killed by SIGSEGV": [
        ended("step 1\n", -11),
        ended("Segmentation fault\n", 139),
    ],
    "a worker was killed by SIGSEGV": [ended(torchrun(log, code=-11)) for log in ("", NOISE)],
    "std::bad_alloc": [ended("terminate called\n  what():  std::bad_alloc\nAborted\n", -6)],
    "what():  CUDA error": [
        ended(f"  what():  CUDA error: x\nException raised from {f}\nframe #0: c10::Error\n", -6)
        for f in ("check", "free")
    ],
    "SIGKILL": [ended("step 1\n", -9), ended(traceback("OSError: retrying"), -9)],
    "the kernel killed": [{**ended("step 1\n", 137), "flags": ["out_of_memory"]}],
    "ran past": [late("step 1\n"), late("error: retrying\n")],
}


def analysed(run):
    return Analysis([read_run(run.folder)])


def test_each_cause_is_one_entry_whatever_the_host_and_case(run):
    run.host("alpha").host("beta")
    for number, (cause, trials) in enumerate(CAUSES.items()):
        for at, trial in enumerate(trials):
            place = {"host": ("alpha", "beta")[at % 2], "repetition": 10 * number + at}
            run.trial(f"w{at}", 1, **place, **trial, reported={"cause": cause})

    found = failures.distinct_failures(analysed(run))

    causes = [{trial.record["reported"]["cause"] for _, trial in one.hits} for one in found]
    assert sorted(map(sorted, causes)) == sorted([cause] for cause in CAUSES)
    assert [
        (c, one.cause.text) for (c,), one in zip(causes, found) if c not in one.cause.text
    ] == []


def test_two_hosts_that_fail_one_case_differently_show_both_errors(run):
    run.trial("w", 1, host="a", **ended(traceback(ECC)))
    run.trial("w", 1, host="b", **ended(torchrun(traceback(NO_MODULE.format("x")), others=7)))

    text = " ".join(terminal.render(contents.short_report(analysed(run))).split())

    assert "2 trials failed, with 2 distinct causes, on a and b." in text
    assert "ECC error" in text and "No module named 'x'" in text
    assert "ChildFailedError" not in text


@pytest.mark.parametrize(
    ("stderr", "stdout", "cause", "log"),
    [
        ("UserWarning: old\n", "step 1\nError: no licence\n", "Error: no licence", "stdout"),
        ("step 1\n", traceback("KeyError: 'a'"), "KeyError: 'a'", "stdout"),
        ("bad option\n", "retry failed\n", "the command exited with code 1: bad option", "stderr"),
        ("", "top-1 error 0.23\n", "the command exited with code 1", "stderr"),
    ],
)
def test_stdout_is_read_if_stderr_gives_no_cause(run, stderr, stdout, cause, log):
    (run.trial("w", 1, **ended(stderr)) / "stdout.log").write_text(stdout)
    (only,) = failures.distinct_failures(analysed(run))
    assert (only.cause.text, only.cause.place.stem) == (cause, log)


@pytest.mark.parametrize("causes", [3, 12])
def test_the_table_has_every_cause_and_leads_to_its_log(run, monkeypatch, causes):
    monkeypatch.setattr(failures, "_MOST_LOGS", 10)
    for at in range(causes):
        run.trial("w", 1, repetition=at, **ended(traceback(NO_MODULE.format(f"m{at}"))))
    analysis = analysed(run)

    table, *logs = failures.section(analysis).blocks

    assert [link.title for link in table.links[:10]] == [log.caption for log in logs]
    assert [row[1] in log.text for row, log in zip(table.rows, logs)] == [True] * len(logs)
    assert len(table.rows) == causes
    assert table.rows[-1][-1].endswith("stderr.log") == (causes > 10)
    short = failures.short_section(analysis).blocks
    said = [b.text if isinstance(b, CodeBlock) else " ".join(b.items) for b in short]
    assert " ".join(said).count("No module named") == causes


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("raise ExceptionGroup('both', [KeyError('a'), OSError('no disk')])", "OSError: no disk"),
        ("def f(:", "SyntaxError: invalid syntax"),
        ("try: {}['a']\nexcept KeyError: 1 / 0", "division by zero; caused by KeyError: 'a'"),
        ("import logging\ntry: {}['a']\nexcept KeyError: logging.exception('')\n1 / 0", "by zero"),
    ],
)
def test_the_cause_is_found_in_what_python_really_prints(run, code, cause):
    done = subprocess.run(
        [sys.executable, "-ISc", code], capture_output=True, text=True, check=False
    )
    run.trial("w", 1, **ended(done.stderr, done.returncode))
    (found,) = failures.distinct_failures(analysed(run))
    assert found.cause.text.endswith(cause)
