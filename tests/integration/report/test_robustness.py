"""What a report imports, and what damaged records do to a report and to the gate."""

import copy
import json
import random
import subprocess
import sys

import pytest
from click.testing import CliRunner

from rigbench.cli.main import main
from tests.support.marks import exhaustive
from tests.support.runs import PROFILE, RunBuilder, noisy, training


def test_no_slow_library_is_imported(run):
    run.series("w", [1, 2])
    script = "import sys, rigbench.report.writing as r;r.write_all(sys.argv[1]);print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, run.folder], text=True).split()
    assert "scipy.special" in modules
    assert {"scipy.stats", "pandas"}.isdisjoint(modules)


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, (dict, list)):
            yield from places(inner)


@pytest.mark.parametrize("name", ["trial.json", "host.json", "run.json"])
@pytest.mark.parametrize("rounds", [30, exhaustive(1_500)])
def test_no_value_in_a_record_brings_a_traceback(tmp_path, name, rounds, monkeypatch):
    run = RunBuilder(tmp_path / "run", electricity={"price_per_kwh": 0.3})
    for host in "ab":
        for gpus in (1, 2):
            params = {"gpus": gpus, "governor": "performance"}
            common = {"host": host, "params": params, "profile": PROFILE}
            run.series("w", noisy(gpus, 3), each=lambda wall: training(wall, {"gpu": 9}), **common)
    path = min(run.folder.rglob(name))
    original = json.loads(path.read_text())
    generator = random.Random(name)
    odd = [None, 0, -1, 1e-320, 1e140, 1e308, "", "x\ud800", True, [], [[1]], {}, {"a": {}}]
    report = ["report", str(run.folder)]
    for _ in range(rounds):
        record = copy.deepcopy(original)
        parent, key = generator.choice(list(places(record)))
        parent[key] = generator.choice(odd)
        path.write_text(json.dumps(record))
        assert CliRunner().invoke(main, report, catch_exceptions=False).exit_code in (0, 2)
        gate = ["compare", str(run.folder), "--between", "gpus=1,2", "--json", "-"]
        assert CliRunner().invoke(main, gate, catch_exceptions=False).exit_code in (0, 1, 2)
