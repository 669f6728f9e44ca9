"""The bundled studies' PyTorch cases, as rigbench plans them.

Planning needs pydantic, which a machine with only PyTorch lacks. So the full size's cases are also
stored, and a test holds them to the studies. To write them anew: python -m tests.gpu.cases
"""

from __future__ import annotations

import json
import re
from pathlib import Path

from rigbench.model.plan import containers

STORED = Path(__file__).with_suffix(".json")


def planned(size: str) -> list[dict]:
    """Raises ImportError without the controller's packages."""
    from rigbench.spec.experiment import load
    from rigbench.spec.studies import shipped_studies

    found = {}
    for study, path in shipped_studies().items():
        experiment = load(path)
        if any("size" in case["params"] for case in experiment.cases):
            experiment = load(path, overrides={"size": size})
        cases = experiment.plan({}, "localhost")["cases"]
        for case in cases:
            if containers(case) or "server" in case:
                found[study] = {"study": study, "skip": "needs a container image or a server"}
            elif "torch" in packages(case["pip"]):
                kept = _kept(study, case, cases)
                # Cases that differ only in a setting of the host run once.
                found.setdefault(json.dumps({**kept, "name": ""}), kept)
    return list(found.values())


def stored() -> list[dict]:
    return json.loads(STORED.read_text())


def packages(pip: list[str]) -> list[str]:
    return [re.match(r"[\w.-]*", entry)[0] for entry in pip]


def _kept(study: str, case, cases) -> dict:
    siblings = [other["params"] for other in cases if other["workload"] == case["workload"]]
    varied = [
        f"{name}={value}"
        for name, value in case["params"].items()
        if name not in ("governor", "gpu_power_limit", "gpu_clock")
        and any(params.get(name) != value for params in siblings)
    ]
    return {
        "study": study,
        "name": " ".join([case["workload"], *varied]),
        "command": case["processes"][0]["command"],
        "env": case["processes"][0]["env"],
        "packages": packages(case["pip"]),
        # What `setup` would download.
        "model": case["params"].get("model") if case["setup"] else None,
        **{key: case.get(key) for key in ("gpus", "nodes", "requires", "metrics", "parser")},
    }


if __name__ == "__main__":
    STORED.write_text("[\n" + ",\n".join(map(json.dumps, planned("full"))) + "\n]\n")
