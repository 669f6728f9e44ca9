"""The docs' examples work, and their links lead somewhere."""

import re
import shlex

import click
import pytest

from rigbench.cli.main import main
from rigbench.spec import load
from tests.support.lab import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_the_first_experiment_runs_as_written(lab):
    page = ROOT / "docs/first-experiment.md"
    lab.write("sort.py", *blocks(page, "python"))
    lab.write("sorting.yml", *blocks(page, "yaml"))
    lab.env["PATH"] = f"{lab.bin}:{lab.env['PATH']}"
    output = lab.run(["sh", "-ec", "\n".join(blocks(page, "sh"))])
    assert [trial["status"] for trial in lab.trials()] == ["ok"] * 10
    assert float(output.splitlines()[-1]) > 0


@each_page
def test_every_command_has_the_options_that_the_page_gives_it(page):
    text = "\n".join(blocks(page, "(?:sh|console|bash)")).replace("\\\n", " ")
    for line in re.findall(r"^(?:\$ )?rigbench (\w.*)", text, re.MULTILINE):
        name, *words = shlex.split(line, comments=True)
        command = main.get_command(click.Context(main), name)
        assert command, line
        known = {flag for option in command.params for flag in option.opts} | {"--help"}
        ours = words[: words.index("--")] if "--" in words else words
        assert {word.split("=")[0] for word in ours if re.match(r"--?[a-zA-Z]", word)} <= known, (
            line
        )


@each_page
def test_every_whole_spec_loads(page, tmp_path):
    for spec in blocks(page, "yaml"):
        if re.search(r"^workloads:", spec, re.MULTILINE):
            for name in re.findall(r"[\w/]+\.(?:py|txt|sh)\b", spec):
                file = tmp_path / name.lstrip("/")
                file.parent.mkdir(parents=True, exist_ok=True)
                file.touch()
            (tmp_path / "spec.yml").write_text(spec)
            assert load(tmp_path / "spec.yml").cases


@each_page
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            slugs = [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
            assert anchor in slugs, f"{target}#{anchor}"
