import random

import pytest
import yaml

from rigbench.controller import slurm
from rigbench.errors import InputError
from tests.support.in_process import Rig, ThreadScheduler


def read(text):
    return slurm.settings(yaml.safe_load(f"rigbench_slurm: {text}"), "login")


@pytest.mark.parametrize("text", ["{}", "true", "'True'", "{partition: null, options: []}"])
def test_no_settings_mean_slurms_defaults_on_whole_nodes(text):
    found = read(text)
    assert (found["partition"], found["minutes"], found["options"]) == (None, None, [])
    assert found["exclusive"]


def test_other_hosts_are_no_login_nodes():
    assert read("false") is read("'no'") is slurm.settings({}, "login") is None


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        *[("4h", 240), ("1h30m", 90), ("90s", 2), ("1.5 hours", 90), ("2d", 2880)],
        *[("30", 30), ("'120'", 120), ("'30:00'", 30), ("00:30:00", 30), ("'1:00:01'", 61)],
        *[("1:00:00", 60), ("48:00:00", 2880), ("1:30:00", 90)],  # YAML makes numbers of these.
        *[("1-0", 1440), ("1-12:30", 2190), ("2-00:00:00", 2880), ("UNLIMITED", 0)],
    ],
)
def test_a_time_is_ours_or_slurms(text, minutes):
    assert read(f"{{time: {text}}}")["minutes"] == minutes


def test_any_time_as_slurm_prints_it_is_read_back():
    draw = random.Random(1)
    for minutes in (draw.randrange(1, 10**5) for _ in range(200)):
        text = f"{minutes // 1440}-{minutes // 60 % 24:02}:{minutes % 60:02}:00"
        assert read(f"{{time: {text}}}")["minutes"] == minutes


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("[--gres, 'gpu:2', -C a100, --mem 0]", ["--gres=gpu:2", "-Ca100", "--mem=0"]),
        (
            "--qos=long --comment 'a b' --contiguous",
            ["--qos=long", "--comment=a b", "--contiguous"],
        ),
        ('["--comment=$(x)\\n#SBATCH %j", -c, 4]', ["--comment=$(x)\n#SBATCH %j", "-c4"]),
    ],
)
def test_an_option_keeps_its_value(text, options):
    assert read(f"\n  options: {text}")["options"] == options


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "rigbench_slurm of login is empty"),
        ("gpu", "write true, false, or a map"),
        ("{partiton: gpu}", "did you mean 'partition'"),
        ("{partition: {a: b}}", "rigbench_slurm.partition of login: expected text"),
        ("{time: 30:00}", "write 1800m or '30:00'"),
        ("{time: 120}", "write 120m or '2:00'"),
        *((f"{{time: {bad}}}", "expected a time") for bad in ("0", "-5", "1.5", "soon", "0s")),
        ("{exclusive: user}", "expected true or false"),
        ("{options: [gpus=4]}", "expected an option of sbatch"),
        ("{options: {gpus: 4}}", "expected a list"),
        ("{options: [-N2]}", "comes from the spec's `nodes:`"),
        ("{options: [--output=x]}", "remove --output"),
    ],
)
def test_a_mistake_names_its_place_and_its_fix(text, said):
    with pytest.raises(InputError) as error:
        read(text)
    assert said in str(error.value)


@pytest.mark.parametrize(
    "key", [{"governor": "performance"}, {"gpu_power_limit": 200}, {"gpu_clock": 900}], ids=str
)
def test_what_needs_root_is_refused_while_planning(tmp_path, key):
    rig = Rig(tmp_path, ThreadScheduler())
    rig.variables["rigbench_slurm"] = {}
    with pytest.raises(InputError, match=f"w sets `{next(iter(key))}`, which needs root"):
        rig.plan("true", **key)
    assert not (tmp_path / "results").exists()
