"""The public surface of a tree, one fact to a line. To record a release's, from its own clone:

python PATH/TO/surface.py . > PATH/TO/surface-RELEASE.txt
"""

import ast
import importlib
import inspect
import json
import sys
from pathlib import Path

import click
import yaml
from click.testing import CliRunner

from rigbench.cli.main import main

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
    "cpu_governor gpu_settings rigbench_clean rigbench_experiment rigbench_facts rigbench_measure"
)


def surface(root):
    facts = [*commands(), *python_names(), *spec_keys(), *roles(root), *modules(root)]
    return sorted(set(facts))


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
    if not inspect.isfunction(function):
        return
    parameters = inspect.signature(function).parameters.values()
    for place, each in enumerate((each for each in parameters if each.name != "self"), 1):
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{name} argument {place}"
        if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{name} keyword {each.name}"
            if each.default is not each.empty:
                yield f"{name} keyword {each.name} is optional"


def spec_keys():
    schema = json.loads(CliRunner().invoke(main, ["schema"]).stdout)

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
    print(*surface(Path(sys.argv[1])), sep="\n")
