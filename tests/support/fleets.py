"""Fleets with known faults: in memory for simulations, and stored for reports."""

import math
import random
import sys
from dataclasses import dataclass, field
from types import SimpleNamespace

from rigbench.analysis.quantities import WALL
from rigbench.analysis.series import HostInRun, Series
from rigbench.analysis.stragglers import Fleet
from tests.support import error_logs
from tests.support.runs import RunBuilder, phase

MODELS = ("resnet50", "bert", "gpt2", "vit", "dlrm")
SLOW, BROKEN = "node07", "node13"


def params_of(case):
    """A third of the cases are on the GPU."""
    return {"device": ("cuda", "cpu", "npu")[case % 3], "batch": 16 << case // 15}


@dataclass(frozen=True)
class Simulation:
    hosts: int = 20
    cases: int = 30
    trials: int = 3
    noise: float = 0.04
    slow_hosts: int = 0  # The first ones.
    slower: float = 0.05
    slow_cases: tuple = ()  # All of them, if empty.
    outliers: float = 0  # The share of trials that take 20% to 100% longer.
    unequal: float = 1  # A case's noise is up to this many times more or less.
    steady: float = 0  # The standard deviation of healthy hosts' speeds.
    by_case: float = 0  # The same, but drawn anew for each case.
    missing: float = 0  # The share of series that are absent.
    models: int = 1  # Of hardware, each half as fast as the last.
    # Whether the noise is exponential. It is left out of the repr, which seeds each fleet.
    skewed: bool = field(default=False, repr=False)

    def judged(self, seed):
        draw = random.Random(f"{self} {seed}")
        run = SimpleNamespace(work="", record={}, hosts={})
        run.placement = SimpleNamespace(members=lambda name: [name], jobs={})
        noises = [self.noise * self.unequal ** draw.uniform(-1, 1) for _ in range(self.cases)]
        series = []
        for number in range(self.hosts):
            host, model = HostInRun(run, str(number), str(number)), number % self.models
            run.hosts[host.name] = {"hardware": {"cpu_model": f"model {model}", "cpu_cores": 8}}
            speed = 2**model * math.exp(draw.gauss(0, self.steady))
            for case, noise in enumerate(noises):
                is_slow = number < self.slow_hosts and case in (self.slow_cases or [case])
                centre = speed * (1 + self.slower * is_slow) * draw.lognormvariate(0, self.by_case)
                walls = [centre * self._luck(draw, noise) for _ in range(self.trials)]
                if draw.random() >= self.missing:
                    series.append(_series(host, case, walls))
        return Fleet(series)

    def _luck(self, draw, noise):
        disturbed = draw.uniform(1.2, 2) if draw.random() < self.outliers else 1
        usual = 1 + draw.expovariate(1 / noise) if self.skewed else draw.lognormvariate(0, noise)
        return usual * disturbed

    def rates(self, seeds):
        """The share of the slow hosts that are named, and of runs that name a healthy one."""
        found = wrong = 0
        for seed in seeds:
            named = [int(one.host.name) < self.slow_hosts for one in self.judged(seed).stragglers]
            found, wrong = found + sum(named), wrong + (not all(named))
        return found / len(seeds) / (self.slow_hosts or 1), wrong / len(seeds)


def _series(host, case, walls):
    """With its values filled in, since reading thousands of stored runs would take hours."""
    identity = {"case": str(case), "workload": MODELS[case % 5], "task": "train"}
    one = Series(host, {**identity, "params": params_of(case), "metrics": {}}, str(case))
    counted = [SimpleNamespace(record={})] * len(walls)
    known = {"counted": counted, "load": None, "span": "", "is_work_untimed": False}
    vars(one).update(known, compute_nodes=[], by_repetition={WALL: dict(enumerate(walls))})
    return one


def troubled_fleet(folder, hosts=20, cases=30, trials=3):
    """One host is 5% slower, one fails everything, and six cases fail for six other causes."""
    run, draw = RunBuilder(folder, "fleet", repetitions=trials), random.Random(1)
    with run.saved_once():
        for number in range(1, hosts + 1):
            host = f"node{number:02}"
            run.host(host, governor="powersave" if host == SLOW else "performance")
            for case in range(cases):
                for repetition in range(1, trials + 1):
                    wall = (8 + case) * draw.gauss(1.05 if host == SLOW else 1, 0.04)
                    watts = {"cpu": 80.0, "gpu": draw.gauss(220, 3)}
                    work = {"watts": watts, "phases": [phase("train", 2, wall, watts)]}
                    place = {"host": host, "params": params_of(case), "repetition": repetition}
                    outcome = _trouble(host, case, repetition, draw) or work
                    run.trial(MODELS[case % 5], wall + 2, **place, **outcome)
    return run


def _trouble(host, case, repetition, draw):
    def failed(stderr, code=1, error=None):
        error = error or f"the command exited with code {code}"
        return {"status": "failed", "exit_code": code, "error": error, "stderr": stderr}

    if host == BROKEN:
        return failed(error_logs.traceback(error_logs.OLD_DRIVER, before=f"case {case}\n"))
    if case == 27 and host in ("node02", "node11", "node19"):
        return failed(error_logs.traceback(error_logs.cuda_out_of_memory(draw.randint(2, 900))))
    if (host, case) == ("node04", 27):
        return failed(error_logs.traceback("ModuleNotFoundError: No module named 'apex'"))
    if (host, case) == ("node05", 6):
        return failed(error_logs.torchrun(error_logs.traceback(error_logs.ECC), host))
    if (host, case, repetition) == ("node09", 14, 2):
        killed = "the command was killed by SIGKILL, perhaps for lack of memory"
        return failed("loading shard 7\n", -9, killed)
    if (host, case) == ("node16", 3):
        late = {"status": "timeout", "exit_code": None, "stderr": "step 40\n"}
        return {**late, "error": "it ran past its timeout of 600 s"}
    if host == "node18" and case in (1, 16):
        return failed(f"cp: error writing '/scratch/{draw.random()}': No space left on device\n")
    if (host, case) == ("node20", 9):
        return {"status": "skipped", "error": "it needs 2 GPUs, and this host has 1"}
    return None


if __name__ == "__main__":
    troubled_fleet(sys.argv[1], *map(int, sys.argv[2:]))
