"""The public surface of a tree, one fact to a line. To record a release's, in its own tree:

PYTHONPATH=python:. python PATH/TO/surface.py > PATH/TO/surface-RELEASE.txt

So this file may import only what every release has.
"""

import ast
import importlib
import inspect
import json
import subprocess
import tempfile
from pathlib import Path

import click
import yaml
from click.testing import CliRunner

import rigbench
from rigbench.cli.main import main
from tests.support.lab import open_lab
from tests.support.nvml import SimulatedNvml
from tests.support.rapl import SimulatedRapl
from tests.support.runs import everything

PYTHON_NAMES = {
    "rigbench": "benchmark load measure metric phase",
    "rigbench.api": "Gauge Monitor MonitorResult Result benchmark measure",
    "rigbench.errors": "RigbenchError",
}
ROLES = (
    "docker experiment github_runner gitlab_runner governor msr nvidia_driver nvidia_runtime pcm "
    "provision sysstat"
)
MODULES = (
    "cpu_governor gpu_settings provision_report rigbench_clean rigbench_experiment rigbench_facts "
    "rigbench_measure"
)
# Their keys are the user's, vary with the machine, or are pinned elsewhere.
UNPINNED = {"files", "flag_details", "missing", "params", "spec", "summary", "vars"}
# Maps of records, in which the records' keys are pinned but not their names.
BY_NAME = (".irregularities", ".metrics", ".phases", ".reported")
WORKLOAD = """
from rigbench import metric, phase
import time
with phase("train"):
    time.sleep(0.3)
    metric("samples", 10)
"""


def surface(root):
    """All but `run_keys`, which needs Ansible."""
    facts = {*commands(), *python_names(), *spec_keys(), *roles(root), *modules(root), *tags(root)}
    with tempfile.TemporaryDirectory() as folder:
        run = everything(Path(folder)).folder
        return facts | {*attributes(run), *json_keys(run)}


def commands():
    context = click.Context(main)
    for name in main.list_commands(context):
        yield f"command {name}"
        parameters = main.get_command(context, name).params
        arguments = [each for each in parameters if isinstance(each, click.Argument)]
        for place, argument in enumerate(arguments, 1):
            yield f"command {name} argument {place}" + "..." * (argument.nargs == -1)
        for option in (each for each in parameters if isinstance(each, click.Option)):
            for flag in (*option.opts, *option.secondary_opts):
                yield f"command {name} {flag}" + " VALUE" * (
                    not option.is_flag and not option.count
                )
                for choice in getattr(option.type, "choices", ()):
                    yield f"command {name} {flag} {choice}"


def python_names():
    for module, names in PYTHON_NAMES.items():
        for name in names.split():
            value = getattr(importlib.import_module(module), name)
            yield from _callable(f"python {module}.{name}", value)
            for member in vars(value) if inspect.isclass(value) else ():
                if not member.startswith("_"):
                    yield from _callable(f"python {module}.{name}.{member}", getattr(value, member))


def _callable(name, value):
    yield name
    function = value.__init__ if inspect.isclass(value) else value
    if not inspect.isfunction(function) and not inspect.ismethod(function):
        return
    parameters = inspect.signature(function).parameters.values()
    for place, each in enumerate((each for each in parameters if each.name != "self"), 1):
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{name} argument {place}"
        if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{name} keyword {each.name}"
            if each.default is not each.empty:
                yield f"{name} keyword {each.name} is optional"


def attributes(run):
    """Those that only an object has, not its class."""
    with rigbench.measure() as result:
        pass
    for name, value in (("api.Result", result), ("load()", rigbench.load(run))):
        for member in (member for member in dir(value) if not member.startswith("_")):
            yield from _callable(f"python rigbench.{name}.{member}", getattr(value, member))


def _printed(*arguments, stdin=None):
    return json.loads(CliRunner().invoke(main, list(map(str, arguments)), stdin).stdout)


def json_keys(run):
    log = "Epoch 1/1\n10/10 [==============================] - 1s 100ms/step - loss: nan\n"
    yield from _keys("json parse", _printed("parse", "--json", "-", stdin=log))
    yield from _keys("json list", _printed("list", "--json"))
    between = ("--between", "framework=pytorch,tensorflow")
    yield from _keys("json compare", _printed("compare", run, *between, "--json", "-"))
    yield from _keys("json compare", _printed("compare", run, run, "--json", "-"))
    CliRunner().invoke(main, ["report", str(run)])
    yield from _keys("json summary.json", json.loads((run / "summary.json").read_bytes()))


def run_keys():
    """The JSON of the commands that run something, and the files that they store."""
    with open_lab() as lab, SimulatedRapl(lab.folder / "sys") as rapl:
        nvml = SimulatedNvml(lab.folder / "nvml")
        environment = lab.env | rapl.env | nvml.env
        lab.write("train.py", WORKLOAD)
        workload = {"name": "w", "files": ["train.py"], "command": "python3 train.py"}
        lab.spec({**workload, "profile": True}, idle=0.5)

        def output(*command):
            done = subprocess.run(command, cwd=lab.cwd, env=environment, stdout=subprocess.PIPE)
            return done.stdout

        for name, *arguments in (
            ("run", "spec.yml", "--json"),
            ("status", "--json"),
            ("cancel", "--json"),
            ("doctor", "--json"),
            ("clean", "--check", "--json"),
            ("measure", "--json", "-", "python3", "train.py"),
        ):
            printed = json.loads(output(lab.bin / "rigbench", name, *arguments))
            yield from _keys(f"run {name}", printed)
        decorated = "import rigbench, time; rigbench.benchmark(lambda: time.sleep(0.3))()"
        output(lab.bin / "python", "-c", decorated)
        (record,) = lab.cwd.glob("benchmark_*.json")
        yield from _keys("run @benchmark", json.loads(record.read_bytes()))
        for name in ("run.json", "host.json", "trial.json"):
            for path in lab.latest.resolve().rglob(name):
                yield from _keys(f"run {name}", json.loads(path.read_bytes()))
        # tests/unit/store/test_released_table.py pins trials.csv.
        for path in lab.latest.resolve().rglob("samples.csv"):
            header = path.read_text().partition("\n")[0]
            yield from (f"run samples.csv {column}" for column in header.split(","))


def _keys(owner, value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from _keys(owner, item, f"{path}[]")
    for key, inner in value.items() if isinstance(value, dict) else ():
        is_name = key.startswith("GPU-") or (path.endswith(BY_NAME) and isinstance(inner, dict))
        place = f"{path}.{'*' if is_name else key}"
        yield f"{owner} {place}"
        if key not in UNPINNED:
            yield from _keys(owner, inner, place)


def tags(root):
    def walk(node):
        if isinstance(node, dict) and isinstance(node.get("tags"), list):
            yield from node["tags"]
        if isinstance(node, (dict, list)):
            for inner in node.values() if isinstance(node, dict) else node:
                yield from walk(inner)

    plays = [yaml.safe_load(path.read_text()) for path in root.glob("playbooks/*.yml")]
    return {f"tag {tag}" for tag in walk(plays) if tag not in ("always", "never")}


def spec_keys():
    schema = _printed("schema")

    def walk(node, path, followed):
        if not isinstance(node, dict):
            return
        if (reference := node.get("$ref")) and reference not in followed:
            _, section, name = reference.split("/")
            yield from walk(schema[section][name], path, {*followed, reference})
        for form in (*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ())):
            yield from walk(form, path, followed)
        for choice in node.get("enum", ()):
            yield f"spec {path} = {choice}"
        for key, inner in node.get("properties", {}).items():
            yield f"spec {path}.{key}"
            yield from walk(inner, f"{path}.{key}", followed)
        yield from walk(node.get("items"), f"{path}[]", followed)
        for inner in (
            node.get("additionalProperties"),
            *node.get("patternProperties", {}).values(),
        ):
            yield from walk(inner, f"{path}.*", followed)

    return walk(schema, "", set())


def roles(root):
    for role in ROLES.split():
        yield f"role {role}"
        specs = yaml.safe_load((root / "roles" / role / "meta/argument_specs.yml").read_text())
        yield from _options(f"role {role}", specs["argument_specs"]["main"].get("options", {}))


def modules(root):
    for name in MODULES.split():
        yield f"module {name}"
        for statement in ast.parse((root / "library" / f"{name}.py").read_text()).body:
            if isinstance(statement, ast.Assign) and statement.targets[0].id == "DOCUMENTATION":
                options = yaml.safe_load(statement.value.value).get("options", {})
                yield from _options(f"module {name}", options)


def _options(owner, options):
    for name, option in options.items():
        for spelling in (name, *option.get("aliases", ())) if not name.startswith("_") else ():
            yield f"{owner} {spelling}"
            for choice in option.get("choices", ()):
                yield f"{owner} {spelling} = {choice}"


if __name__ == "__main__":
    print(*sorted({*surface(Path.cwd()), *run_keys()}), sep="\n")
