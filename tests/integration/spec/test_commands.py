"""`rigbench schema`, `list` and `init`, and finding a spec by name."""

import json
import re
import subprocess
import sys

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from rigbench.cli.main import main
from rigbench.errors import InputError
from rigbench.paths import project_root
from rigbench.spec.copying import STARTER
from rigbench.spec.experiment import load
from rigbench.spec.model import Spec, Workload, json_schema
from rigbench.spec.studies import find_spec, shipped_studies

MANUAL = (project_root() / "docs/spec.md").read_text()
VALIDATOR = jsonschema.Draft7Validator(json_schema())


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rigbench(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_the_published_schema_is_the_printed_one():
    published = (project_root() / "docs/spec.schema.json").read_text()
    assert rigbench("schema").output == published, "run: rigbench schema > docs/spec.schema.json"
    VALIDATOR.check_schema(json.loads(published))


def test_the_schema_accepts_every_spec_that_we_publish():
    texts = [path.read_text() for path in (STARTER, *shipped_studies().values())]
    for text in texts + re.findall(r"(?s)```yaml\n(.*?)```", MANUAL):
        VALIDATOR.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "line", ["comand: a", "task: trian", "gpus: -1", "timeout: soon", "requires: {gpu: 1}"]
)
def test_the_schema_rejects_a_mistake(one_workload, line):
    assert VALIDATOR.is_valid(yaml.safe_load(one_workload("gpus: '{{ 1 }}'")))
    assert not VALIDATOR.is_valid(yaml.safe_load(one_workload(line)))


def test_the_manual_has_every_key():
    assert [
        key for key in (*Spec.key_names(), *Workload.key_names()) if f"`{key}`" not in MANUAL
    ] == []


def test_list_describes_every_study():
    listed = json.loads(rigbench("list", "--json").output)
    assert [study["name"] for study in listed] == list(shipped_studies())
    assert all(study["description"] and study["cases"] for study in listed)
    assert re.search(r"(?m)^smoke +\w", rigbench("list").output)


def test_init_writes_a_starter_that_runs(tmp_path):
    assert "rigbench run experiment.yml" in rigbench("init").output
    for case in load("experiment.yml", overrides={"rounds": 1}).plan({}, "h")["cases"]:
        subprocess.run(
            case["processes"][0]["command"].replace("python", f"'{sys.executable}'"),
            shell=True,
            check=True,
        )


def test_init_copies_each_study_with_all_that_it_ships(tmp_path):
    for name, original in shipped_studies().items():
        assert rigbench("init", name, "-o", "my lab").exit_code == 0
        copy = load(tmp_path / "my lab" / original.name)
        assert copy.cases == load(original).cases
        assert all(each["source"].startswith(f"{tmp_path}/my lab/") for each in copy.uploads)
        if any("size" in case["params"] for case in copy.cases):
            assert load(tmp_path / "my lab" / original.name, overrides={"size": "full"}).cases


def test_init_writes_nothing_if_one_file_would_be_overwritten(tmp_path):
    mine = tmp_path / load(find_spec("smoke")).uploads[-1]["name"]
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    result = rigbench("init", "smoke")
    assert (result.exit_code, mine.read_text()) == (2, "mine")
    assert f"{mine.name} exists" in result.output
    assert not (tmp_path / "smoke.yml").exists()


def test_init_names_the_nearest_study():
    result = rigbench("init", "smok")
    assert result.exit_code == 2
    assert "did you mean 'smoke'?" in result.output


def test_a_spec_is_found_by_path_or_by_name(tmp_path):
    studies = shipped_studies()
    (tmp_path / "smoke").mkdir()
    (tmp_path / "smoke.yml").touch()
    (tmp_path / "mine.yaml").touch()
    assert find_spec(None) == studies["default"]
    assert find_spec("smoke") == find_spec("experiments/smoke.yml") == studies["smoke"]
    assert find_spec("smoke.yml") == tmp_path / "smoke.yml"
    assert find_spec("mine") == tmp_path / "mine.yaml"
    with pytest.raises(InputError, match=r"did you mean 'mine\.yaml'"):
        find_spec("mien.yaml")
    with pytest.raises(InputError, match="is a folder"):
        find_spec(tmp_path)


def imported_by(code, *arguments):
    command = [sys.executable, "-c", f"import sys; {code}; print(*sys.modules)", *arguments]
    return set(subprocess.check_output(command, text=True).split())


def test_a_spec_without_templates_loads_no_heavy_library(write):
    path = write("pip: torch==2.13.0\nworkloads: {name: a, command: b}")
    loaded = imported_by("from rigbench.spec.experiment import load; load(sys.argv[1])", path)
    assert not {"jinja2", "ansible", "numpy", "psutil", "packaging"} & loaded


def test_the_units_that_measure_reads_need_no_pydantic():
    loaded = imported_by("from rigbench.spec import units")
    assert "rigbench.spec.units" in loaded
    assert not {"pydantic", "yaml"} & loaded
