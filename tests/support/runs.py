"""Stored runs with numbers chosen in advance, for testing what is computed from them."""

import json
import math
import random
from contextlib import contextmanager
from pathlib import Path

from rigbench.store import layout
from tests.support.load_trials import Server, load, window

NO_RAPL = "this host has no RAPL counters"


class RunBuilder:
    def __init__(self, folder, experiment="study", **spec):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.record = {
            "format": 1,
            "id": self.folder.name,
            "experiment": experiment,
            "started": "2026-01-02T03:04:05.678Z",
            "finished": "2026-01-02T04:04:05.678Z",
            "seed": 7,
            "spec_file": f"{experiment}.yml",
            "spec": {"repetitions": 10, "warmup": 1, "interval": 0.1, **spec},
            "options": {},
            "files": {},
            "cases": [],
            "versions": {"rigbench": "0.1.0"},
            "hosts": {},
        }
        self._trials = 0
        self._saving = True
        self.save()

    def save(self):
        if self._saving:
            (self.folder / layout.RUN).write_text(json.dumps(self.record))

    @contextmanager
    def saved_once(self):
        """For thousands of cases, where rewriting run.json for each would take minutes."""
        self._saving = False
        yield
        self._saving = True
        self.save()

    def host(self, name="a", *, cpu="Xeon 6130", governor="performance", kernel="6.1.0", **more):
        folder = layout.host_folder(self.folder, name)
        folder.mkdir(parents=True, exist_ok=True)
        uuid = f"GPU-{name}"
        record = {
            "format": 1,
            "host": name,
            "hardware": {
                "cpu_model": cpu,
                "cpu_cores": 16,
                "cpu_threads": 32,
                "memory_bytes": 64 << 30,
                "gpus": [{"uuid": uuid, "index": 0, "name": "A100", "memory_bytes": 40 << 30}],
            },
            "software": {"hostname": name, "os": "Debian 12", "kernel": kernel},
            "settings": {"governor": governor, "gpus": {uuid: {"power_limit_w": 250}}},
            "energy_parts": ["cpu", "gpu"],
            "missing": {},
            "idle": {
                "seconds": 2,
                "cpu_power_w": 20.0,
                "dram_power_w": 2.0,
                "gpu_power_w": {uuid: 30.0, "GPU-unused": 500.0},
                "missing": {},
            },
            "packages": {},
            **more,
        }
        (folder / layout.HOST).write_text(json.dumps(record))
        self.record["hosts"][name] = {"status": "ok", "message": None}
        self.save()
        return self

    def series(self, workload, walls, *, each=None, **common):
        """`each(wall)` gives the arguments that differ from trial to trial."""
        return [
            self.trial(workload, wall, repetition=at, **common, **(each(wall) if each else {}))
            for at, wall in enumerate(walls, 1)
        ]

    def under_load(self, workload, asked=None, server=None, *, n=10, **common):
        """Trials of a `Server` under a `load()`. The run's name seeds them."""
        asked, server = asked or load(), server or Server()
        generator = random.Random(f"{self.folder.name} {self._trials}")
        trials = ({**window(asked, server, generator), **common} for _ in range(n))
        return [
            self.trial(workload, asked["duration_s"], repetition=at, **trial)
            for at, trial in enumerate(trials, 1)
        ]

    def trial(
        self, workload, wall, *, host="a", params=None, watts=None, metrics=None, stderr="", **more
    ):
        """`watts` gives each energy part's power; without it, no energy was measured."""
        params, watts = params or {}, watts or {}
        case = " ".join([workload, *(f"{name}={value}" for name, value in params.items())])
        task, reasons = more.pop("task", "train"), more.pop("reasons", {})
        identity = {"case": case, "workload": workload, "task": task, "params": params}
        if all(known["case"] != case for known in self.record["cases"]):
            self.record["cases"].append({**identity, "metrics": {}})
            self.save()
        leader = more.pop("leader", host)
        if leader not in self.record["hosts"]:
            self.host(leader)
        self._trials += 1
        gpu = {"kind": "gpu", "id": f"GPU-{host}", "column": "gpu0"}
        measured = measurements(wall, watts) | (metrics or {})
        record = {
            "format": 1,
            "id": f"t{self._trials:05}",
            **identity,
            "host": host,
            "repetition": 1,
            "attempt": 1,
            "started": f"2026-01-02T03:04:05.{self._trials:06}Z",
            "status": "ok",
            "exit_code": 0,
            "error": None,
            "metrics": measured,
            "energy_parts": list(watts),
            "missing": {name: NO_RAPL for name, value in measured.items() if value is None}
            | reasons,
            "reported": {},
            "phases": [],
            "devices": [gpu] if "gpu" in watts else [],
            "flags": [],
            **more,
        }
        folder = layout.host_folder(self.folder, leader) / layout.TRIALS / record["id"]
        folder.mkdir(parents=True)
        (folder / layout.TRIAL).write_text(json.dumps(record))
        if stderr:
            (folder / layout.STDERR).write_text(stderr)
        return folder

    def job(self, workload, wall, watts, *, login=None, of_node=None, **more):
        """A trial on the nodes that `watts` names, each with its parts' power.

        `of_node` has further keys for some nodes' own records. With `login`, it ran under Slurm.
        """
        members, (first, *others) = list(watts), watts.values()
        for name in [login] if login else members:
            if name not in self.record["hosts"]:
                self.host(name)
        alike = all(other.keys() == first.keys() for other in others)
        summed = {part: sum(own[part] for own in watts.values()) for part in first if alike}
        more["metrics"] = {"window_error_s": 0.002, **more.get("metrics", {})}
        place = {"nodes": len(members), "members": members, "group": f"g{self._trials}"}
        names = {"host": login or "+".join(sorted(members)), "leader": login or members[0]}
        folder = self.trial(workload, wall, watts=summed, **names, **place, **more)
        job = json.loads((folder / layout.TRIAL).read_text())
        for rank, (name, own) in enumerate(watts.items()):
            given = dict((of_node or {}).get(name, {}))
            metrics = measurements(wall, own) | {"command_s": wall} | given.pop("metrics", {})
            record = {key: job[key] for key in job.keys() - {"nodes", "members"}} | {
                "id": f"{job['id']}-node{rank}",
                "host": name,
                "rank": rank,
                "metrics": metrics,
                "energy_parts": list(own),
                "missing": {name: NO_RAPL for name, value in metrics.items() if value is None},
                "reported": {},
                "phases": [],
                **given,
            }
            (folder / layout.NODES / str(rank)).mkdir(parents=True)
            (folder / layout.NODES / str(rank) / layout.TRIAL).write_text(json.dumps(record))
        return folder

    def place(self, case, *jobs, left_over=()):
        """Plans that give a case to these jobs, each a list of hosts by rank."""
        for host, members in [
            *((h, job) for job in jobs for h in job),
            *((h, []) for h in left_over),
        ]:
            if host not in self.record["hosts"]:
                self.host(host)
            path = layout.host_folder(self.folder, host) / layout.PLAN
            plan = json.loads(path.read_text()) if path.exists() else {"cases": []}
            plan["cases"].append({"case": case, "members": members})
            path.write_text(json.dumps(plan))

    def jobs(self, workload, walls, watts, *, each=None, **common):
        return [
            self.job(workload, wall, watts, repetition=at, **common, **(each(wall) if each else {}))
            for at, wall in enumerate(walls, 1)
        ]


def measurements(wall, watts):
    parts = {f"{part}_energy_j": power * wall for part, power in watts.items()}
    total = sum(parts.values()) if parts else None
    return {"wall_s": wall, "cpu_s": 2 * wall, "cpu_energy_j": None, **parts, "energy_j": total}


def phase(name, start, wall, watts=None, **reported):
    metrics = measurements(wall, watts or {})
    return {"name": name, "start_s": start, "metrics": metrics, "missing": {}, "reported": reported}


def noisy(centre, n=10, noise=0.02, seed=0):
    generator = random.Random(f"{centre} {seed}")
    return [generator.gauss(centre, centre * noise) for _ in range(n)]


def write_samples(folder, wall, rows=200):
    lines = [
        "time_s,cpu_power_w,cpu_percent,memory_bytes,host_cpu_percent,gpu0_power_w,"
        "gpu0_utilization_percent,gpu0_memory_bytes,gpu0_temperature_c"
    ]
    for row in range(rows):
        share = row / rows
        busy = (share > 0.2) * (0.9 + 0.08 * math.sin(row))
        cells = [share * wall, 40 + 50 * busy, 100 + 120 * busy, min(1, 4 * share) * 2e9]
        cells += [4 + 9 * busy, 35 + 200 * busy, 100 * busy, (share > 0.2) * 6e9, 40 + 30 * share]
        lines.append(",".join(f"{cell:.6g}" for cell in cells))
    (folder / layout.SAMPLES).write_text("\n".join(lines) + "\n")


PROFILE = {
    "functions": [
        {"name": name, "location": f"train.py:{at + 1}", "calls": n, "own_s": own, "total_s": total}
        for at, (name, n, own, total) in enumerate(
            [
                ("<module>", 1, 0.1, 10.0),
                ("step", 100, 0.4, 9.0),
                ("forward", 100, 0.6, 3.6),
                ("backward", 100, 3.0, 5.0),
                ("matmul", 900, 5.0, 5.0),
            ]
        )
    ],
    "calls": [
        {"caller": caller, "callee": callee, "calls": 100, "total_s": total}
        for caller, callee, total in [
            (0, 1, 9),
            (1, 2, 3.6),
            (1, 3, 5),
            (2, 4, 3),
            (3, 4, 2),
            (4, 1, 0.1),
        ]
    ],
}


def training(wall, watts):
    said = {
        "samples": 6400,
        "samples_per_second": 6400 / (0.7 * wall),
        "seconds_per_batch": wall / 143,
    }
    return {
        "watts": watts,
        "metrics": {"peak_memory_bytes": 2e9 + wall * 1e6},
        "reported": {**said, "device": "cuda", "loss": [2.0, 1.5]},
        "phases": [
            phase("load", 0, 0.2 * wall, watts),
            phase("train", 0.2 * wall, 0.7 * wall, watts, **said),
        ],
    }


def everything(folder):
    """A run that fills every section of a report."""
    run = RunBuilder(
        folder, electricity={"carbon_g_per_kwh": 400, "price_per_kwh": 0.3, "currency": "EUR"}
    )
    run.host("a").host("b", governor="powersave")
    watts = {"cpu": 80.0, "dram": 8.0, "gpu": 200.0}

    def add(workload, centre, power=watts, **common):
        walls = noisy(centre)
        for trial, wall in zip(
            run.series(workload, walls, each=lambda w: training(w, power), **common), walls
        ):
            write_samples(trial, wall)

    for host, slowness in (("a", 1), ("b", 1.3)):
        for framework, centre in (("pytorch", 10), ("tensorflow", 13)):
            params = {"model": "fcn5", "framework": framework}
            add(f"fcn5-{framework}", centre * slowness, host=host, params=params)
    for gpus, centre in ((1, 20), (2, 11), (4, 7)):
        add("resnet", centre, params={"gpus": gpus})
    for limit, centre in ((100, 24), (150, 14), (200, 12.4), (250, 12)):
        add("sweep", centre, {**watts, "gpu": limit}, params={"gpu_power_limit": limit})
    run.series("ncf", [336, 216, 217, 205, 66, 20, 19, 19, 19, 19], watts=watts)
    run.trial("ncf", 400, profiled=True, profile=PROFILE)
    error = "the command exited with status 1"
    run.trial("broken", 1, status="failed", exit_code=1, error=error, stderr="CUDA out of memory\n")
    run.trial("big", 1, status="skipped", error="it needs 8 GPUs, and this host has 1")
    return run
