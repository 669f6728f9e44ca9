"""The docs' examples work, and their links lead somewhere."""

import re
import shlex

import click
import pytest

from rigbench.cli.main import main
from rigbench.paths import PACKAGE
from rigbench.spec.experiment import load
from tests.support.docs import blocks
from tests.support.lab import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def each(name, find):
    """A test for each thing that `find` gives of a page. Finding none at all is an error."""
    found = [(page, item) for page in PAGES for item in find(page)]
    return pytest.mark.parametrize(("page", name), found, ids=[page.name for page, _ in found])


def command_lines(page):
    text = "\n".join(blocks(page, "(?:sh|console|bash)")).replace("\\\n", " ")
    return re.findall(r"^(?:\$ )?rigbench (\w.*)", text, re.MULTILINE)


def whole_specs(page):
    return [spec for spec in blocks(page, "yaml") if re.search(r"^workloads:", spec, re.MULTILINE)]


def links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())


def paths(page):
    """Of the project's files, and on the page about the package, of its modules."""
    named = re.findall(r"`(\w+)/([\w/]*(?:\.py)?)`", page.read_text())
    tops = dict.fromkeys(("tests", "roles", "plugins", "benchmarks"), ROOT)
    if page.name == "architecture.md":
        tops |= {path.name: PACKAGE for path in PACKAGE.iterdir()}
    return [tops[top] / top / rest for top, rest in named if top in tops and "NAME" not in rest]


@each("line", command_lines)
def test_a_command_has_the_options_that_the_page_gives_it(page, line):
    name, *words = shlex.split(line, comments=True)
    command = main.get_command(click.Context(main), name)
    known = {flag for option in command.params for flag in option.opts} | {"--help"}
    ours = words[: words.index("--")] if "--" in words else words
    assert {word.split("=")[0] for word in ours if re.match(r"--?[a-zA-Z]", word)} <= known


@each("spec", whole_specs)
def test_a_whole_spec_loads(page, spec, tmp_path):
    images = [f"{folder}/Dockerfile" for folder in re.findall(r"build: (\w+)$", spec, re.MULTILINE)]
    for name in re.findall(r"[\w/]+\.(?:py|txt|sh)\b", spec) + images:
        file = tmp_path / name.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    (tmp_path / "spec.yml").write_text(spec)
    assert load(tmp_path / "spec.yml").cases


@each("link", links)
def test_a_link_leads_somewhere(page, link):
    target, _, anchor = link.partition("#")
    linked = page.parent / target if target else page
    assert linked.exists()
    if anchor:
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@each(
    "path",
    paths,
)
def test_a_file_that_a_page_names_exists(page, path):
    assert path.exists()
