"""Stored runs of fleets whose speeds and faults are chosen in advance, for `rigbench accept`."""

import json
import random

from click.testing import CliRunner

from rigbench.cli.main import main
from rigbench.model import health
from rigbench.store import layout
from tests.support.runs import RunBuilder, phase

TFLOPS = 600.0
HEALTHY = {
    **dict.fromkeys((health.NEW_ECC_CORRECTED, health.NEW_ECC_UNCORRECTED), 0),
    **dict.fromkeys((health.NEW_REMAPPED_ROWS, health.XID_EVENTS), 0),
    health.PCIE_WIDTH: 16,
    health.PCIE_GENERATION: 5,
    health.NVLINKS_UP: 18,
}


def facts(name, gpus=4, cpu="Xeon 8480", gpu="H100", gib=1024, cores=112, driver="580", watts=700):
    cards = [{"uuid": f"GPU-{name}-{at}", "index": at, "name": gpu} for at in range(gpus)]
    return {
        "hardware": {
            "cpu_model": cpu,
            "cpu_cores": cores,
            "memory_bytes": gib << 30,
            "gpus": cards,
        },
        "software": {"hostname": name, "nvidia_driver": driver},
        "settings": {"gpus": {card["uuid"]: {"power_limit_w": watts} for card in cards}},
        "energy_parts": [],
        "missing": {},
    }


def devices(name, gpus=4, unusual=None):
    """`unusual` has the metrics that differ, by the GPU's index."""
    return [
        {"kind": "gpu", "id": f"GPU-{name}-{at}", "metrics": HEALTHY | (unusual or {}).get(at, {})}
        for at in range(gpus)
    ]


class Fleet(RunBuilder):
    """Hosts that ran `matmul`, which reports for each GPU as the acceptance study does."""

    def __init__(self, folder, repetitions=3, noise=0.003):
        super().__init__(folder, "acceptance", repetitions=repetitions)
        self.repetitions, self.noise = repetitions, noise
        self.random = random.Random(self.folder.name)

    def add(self, *names, speed=1.0, slow=None, unusual=None, each=None, **hardware):
        """`slow` gives some GPUs another speed, or None for no result. `each` is by repetition."""
        for name in names:
            self.host(name, **facts(name, **hardware))
            gpus = hardware.get("gpus", 4)
            for repetition in range(1, self.repetitions + 1):
                own = dict((each or {}).get(repetition, {}))
                speeds = dict.fromkeys(range(gpus), own.pop("speed", speed)) | (slow or {})
                self.matmul(name, speeds, repetition=repetition, unusual=unusual, **own)
        return self

    def matmul(self, host, speeds, *, unusual=None, wrong=None, **more):
        phases = [
            phase(
                f"gpu{at}",
                at,
                1,
                tflops=TFLOPS * speed * self.random.gauss(1, self.noise),
                wrong_values=(wrong or {}).get(at, 0),
            )
            for at, speed in speeds.items()
            if speed is not None
        ]
        reported = {n: [p["reported"][n] for p in phases] for n in ("tflops", "wrong_values")}
        more = {"devices": devices(host, len(speeds), unusual), "work_phase": "none", **more}
        more["flag_details"] = {flag: f"GPU 1 had {flag}" for flag in more.get("flags", ())}
        self.trial("matmul", 10, host=host, phases=phases, reported=reported, **more)
        self.state("matmul", tflops=("TFLOP/s", "higher"))

    def state(self, case, **metrics):
        """As under the spec's `metrics:`, each with its unit and direction."""
        (record,) = (one for one in self.record["cases"] if one["case"] == case)
        stated = {name: {"unit": unit, "better": way} for name, (unit, way) in metrics.items()}
        if record["metrics"] != stated:
            record["metrics"] = stated
            self.save()

    def timed(self, walls, workload="job", each=None, **more):
        """A workload that takes each host's time, on hosts with no GPU unless they were added."""
        for name, wall in walls.items():
            if name not in self.record["hosts"]:
                self.host(name, **facts(name, gpus=0))
            for repetition in range(1, self.repetitions + 1):
                took = wall * self.random.gauss(1, self.noise)
                own = each(name, took) if each else {}
                self.trial(workload, took, host=name, repetition=repetition, **more | own)
        return self

    def end(self, host, status, message=None, **more):
        self.record["hosts"][host] = {"status": status, "message": message, **more}
        self.save()

    def trials_of(self, host):
        return sorted((layout.host_folder(self.folder, host) / layout.TRIALS).iterdir())


def invoke(*arguments):
    words = [str(getattr(word, "folder", word)) for word in arguments]
    return CliRunner().invoke(main, ["accept", *words], catch_exceptions=False)


class Verdicts:
    """What `rigbench accept` says, in both of its forms."""

    def __init__(self, *arguments):
        data, text = invoke(*arguments, "--json"), invoke(*arguments)
        self.record, self.text = json.loads(data.stdout), " ".join(text.stdout.split())
        self.hosts = {host["node"] or host["host"]: host for host in self.record["hosts"]}
        assert data.exit_code == text.exit_code == bool(self.codes("reasons"))
        assert self.record["passed"] == (not self.having("rejected"))

    def having(self, verdict):
        return [name for name, host in self.hosts.items() if host["verdict"] == verdict]

    def codes(self, kind):
        found = {name: {note["code"] for note in host[kind]} for name, host in self.hosts.items()}
        return {name: " ".join(sorted(codes)) for name, codes in found.items() if codes}

    @property
    def unsound(self):
        """The codes of every host that is not accepted; a doubt's end in a question mark."""
        doubts = {name: f"{codes}?" for name, codes in self.codes("doubts").items()}
        return doubts | self.codes("reasons")
