"""Each study's `pip:` resolves to wheels on every supported system. Only metadata is fetched."""

import ast
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from packaging.requirements import Requirement
from uv import find_uv_bin

from rigbench.spec.experiment import load
from rigbench.spec.studies import shipped_studies

pytestmark = pytest.mark.slow

# Each one's Python and glibc. uv knows none after 2.40, whose wheels all run on a later one.
SYSTEMS = {
    "Ubuntu 22.04": ("3.10", "2_35"),
    "Debian 12": ("3.11", "2_36"),
    "Ubuntu 24.04": ("3.12", "2_39"),
    "Debian 13": ("3.13", "2_40"),
    "Ubuntu 26.04": ("3.14", "2_40"),
}
TARGETS = [(system, machine) for system in SYSTEMS for machine in ("x86_64", "aarch64")]


def pip_lists():
    """Each distinct list, named after the first study that has it."""
    found = {}
    for study, path in shipped_studies().items():
        sized = "size" in load(path).plan({}, "host")["cases"][0]["params"]
        for overrides in ({"size": "small"}, {"size": "full"}) if sized else ({},):
            for case in load(path, overrides=overrides).plan({}, "host")["cases"]:
                name = "-".join([study, *overrides.values(), case["workload"]])
                found.setdefault(tuple(case["pip"]), name)
    return [pytest.param(pins, id=name) for pins, name in found.items() if pins]


@pytest.fixture(scope="module")
def uv_env(tmp_path_factory):
    """uv reads none of pip's settings, so it is handed the index and the certificates."""
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    settings = dict(line.split("=", 1) for line in listed.splitlines())
    env = {**os.environ, "UV_CACHE_DIR": str(tmp_path_factory.mktemp("uv"))}
    for section in ("global", "install", ":env:"):  # The later one wins.
        for option, variable in (("index-url", "UV_DEFAULT_INDEX"), ("cert", "SSL_CERT_FILE")):
            if value := settings.get(f"{section}.{option}"):
                env[variable] = ast.literal_eval(value)
    return env


def resolve(pins, system, machine, env):
    """pip cannot do this: it reads markers for the machine that it runs on."""
    python, glibc = SYSTEMS[system]
    command = [
        *(find_uv_bin(), "pip", "compile", "-", "--quiet", "--no-config", "--no-python-downloads"),
        *("--python-version", python, "--python-platform", f"{machine}-manylinux_{glibc}"),
        *("--only-binary", ":all:", "--no-header", "--no-annotate"),
    ]
    return subprocess.run(command, input="\n".join(pins), env=env, capture_output=True, text=True)


@pytest.mark.parametrize("pins", pip_lists())
def test_every_system_gets_wheels_of_the_same_releases(pins, uv_env):
    with ThreadPoolExecutor(4) as pool:
        answers = dict(zip(TARGETS, pool.map(lambda to: resolve(pins, *to, uv_env), TARGETS)))
    refusals = [f"{target}: {done.stderr}" for target, done in answers.items() if done.returncode]
    assert not refusals, "\n".join(refusals)

    # Keras comes with TensorFlow unasked, and is as much a part of what is timed.
    compared = {Requirement(pin).name for pin in pins} | {"keras"}
    releases = {}
    for (system, machine), done in answers.items():
        versions = dict(line.split("==") for line in done.stdout.split())
        releases[system, machine] = {
            name.removesuffix("-cpu"): versions[name] for name in compared & versions.keys()
        }
        if machine == "aarch64" and "tensorflow" in versions:
            unusable = [name for name in versions if name.startswith("nvidia-")]
            assert not unusable, "TensorFlow has no CUDA on arm64"
    first = releases[TARGETS[0]]
    assert first.keys() >= {Requirement(pin).name.removesuffix("-cpu") for pin in pins}
    assert releases == dict.fromkeys(TARGETS, first)
