import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from rigbench.spec.studies import find_spec
from tests.support.cpufreq import SimulatedCpufreq
from tests.support.nvml import SimulatedNvml


@dataclass
class Run:
    exit_code: int
    output: str  # With its line breaks taken out.
    folder: Path

    def trials(self, status):
        paths = self.folder.glob("hosts/*/trials/*/trial.json")
        records = [json.loads(path.read_text()) for path in paths]
        return sorted((r for r in records if r["status"] == status), key=lambda r: r["case"])

    def succeeded(self):
        assert self.exit_code == 0, self.output
        return self.trials("ok")


@pytest.fixture(scope="session")
def studies_home(tmp_path_factory):
    """One for all the tests, so that each set of packages is installed once."""
    home = tmp_path_factory.mktemp("studies-home")
    yield home
    shutil.rmtree(home)


@pytest.fixture
def run_study(studies_home, tmp_path):
    """Runs a spec through the playbook, on a host with no GPU or sysfs unless `env` gives them."""
    (tmp_path / "bare-sysfs").mkdir()
    bare_host = {
        "RIGBENCH_HOME": str(studies_home),
        "RIGBENCH_LOCK": str(tmp_path / "lock"),
        "RIGBENCH_SYSFS": str(tmp_path / "bare-sysfs"),
        "DOCKER_HOST": f"unix://{tmp_path}/no-engine",
        "HF_HOME": str(studies_home / "huggingface"),
        **SimulatedNvml(tmp_path / "no-gpus", watts=[]).env,
    }

    def run(spec, *options, env=None):
        done = subprocess.run(
            [sys.executable, "-m", "rigbench", "run", spec, "-r", "1", *options],
            cwd=tmp_path,
            env={**os.environ, **bare_host, **(env or {})},
            capture_output=True,
            text=True,
        )
        folder = tmp_path / "results" / Path(spec).stem / "latest"
        return Run(done.returncode, " ".join((done.stdout + done.stderr).split()), folder.resolve())

    return run


@pytest.fixture
def edited_study(tmp_path):
    """A copy of a study with some of its text replaced, for what this machine cannot do."""

    def edit(name, replacements):
        original = find_spec(name)
        text = original.read_text()
        for old, new in replacements.items():
            assert old in text
            text = text.replace(old, new)
        shutil.copytree(original.parent / "workloads", tmp_path / "workloads")
        (tmp_path / original.name).write_text(text)
        return tmp_path / original.name

    return edit


@pytest.fixture
def cpufreq(tmp_path):
    # sudo would drop RIGBENCH_SYSFS, and the study would then tune the real machine.
    if os.geteuid():
        pytest.skip("a study that tunes its host needs root")
    return SimulatedCpufreq(tmp_path / "sys")
