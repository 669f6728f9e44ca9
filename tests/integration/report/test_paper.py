"""Figures as files, and tables and figures through a real pdflatex."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from rigbench.cli.main import main
from rigbench.report.document import Column, Document, Section, Table
from rigbench.report.formats import latex
from rigbench.report.formats.latex_text import escape
from tests.support.runs import RunBuilder, training

NAMES = [
    r"\input{x} $_&%#~^",
    '[a]* <b>|"--c"',
    "Größe ą λ Ω",
    "模型 🚀",
    "</svg><script>",
    "w" * 300,
]

needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="pdflatex or pdftotext is not installed",
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = RunBuilder(tmp_path_factory.mktemp("run"), experiment="a_b é")
    for name in NAMES:
        for batch in (8, 16, 32):
            params = {"mo_del": name, "batch": batch}
            run.series("w", [9, 10, 11], params=params, each=lambda s: training(s, {"cpu": 50}))
    return run


def rigbench(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def plot(run, file):
    rigbench("plot", run.folder, "--x", "batch", "--y", "work/energy_j", "--width", 320, "-o", file)
    return file.read_bytes()


def compiled(folder, body, packages="booktabs,graphicx", options=""):
    """The PDF's text. Nothing may reach past the page."""
    preamble = rf"\documentclass[{options}]{{article}}\usepackage{{{packages}}}"
    (folder / "paper.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\n\\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log[-2000:]
    assert not re.findall(r"Float too large.*|Overfull \\[hv]box \(\d\d+\..*", log)
    return subprocess.check_output(["pdftotext", folder / "paper.pdf", "-"], text=True)


def test_an_svg_stands_alone_and_names_stay_text(run, tmp_path):
    root = ElementTree.fromstring(plot(run, tmp_path / "f.svg"))
    text = " ".join(root.itertext())
    assert root.get("width") == "320"
    for expected in ("Energy of the train phase by batch", "Covers CPU", "n = 3", "Energy (J)"):
        assert expected in text
    assert all(name in text for name in NAMES[:-1])
    assert not [element for element in root.iter() if element.tag.endswith("script")]


def test_a_png_is_sharp_enough_to_print(run, tmp_path):
    picture = plot(run, tmp_path / "f.PNG")
    assert picture.startswith(b"\x89PNG")
    assert int.from_bytes(picture[16:20], "big") > 1200


@needs_latex
def test_a_paper_takes_a_figure_and_the_reports_tables(run, tmp_path):
    plot(run, tmp_path / "figure.pdf")
    fonts = subprocess.check_output(["pdffonts", tmp_path / "figure.pdf"], text=True)
    assert {line.split()[-5] for line in fonts.splitlines()[2:]} == {"yes"}  # Embedded.
    rigbench("report", run.folder, "--latex", tmp_path / "tables.tex")
    tables = (tmp_path / "tables.tex").read_text()
    labels = re.findall(r"\\label\{(.*)\}", tables)
    assert len(set(labels)) == tables.count(r"\begin{tabular}") > 5
    assert r"\begin{table}" in tables and r"\begin{table*}" in tables  # Wide ones span the page.
    body = r"\noindent\includegraphics[width=\columnwidth]{figure.pdf}\input{tables}"
    text = compiled(tmp_path, body, options="twocolumn")
    assert "Energy of the train phase by batch" in text
    assert "Wall time of the whole process" in text


@needs_latex
def test_a_table_needs_only_booktabs(run, tmp_path):
    words = ["--rows", "mo_del", "--columns", "host", "--metric", "wall_s", "--where", "batch=8"]
    body = rigbench("table", run.folder, *words, "--format", "latex", "--title", "100% & more")
    assert body.isascii()
    assert re.search(r"\\label\{tab:a-b-wall-s-mo-del-host-batch-8-\w{6}\}", body)
    text = compiled(tmp_path, body, packages="booktabs")
    for expected in ("100% & more", "input{x}", "--c", "λ", "[U+6A21][U+578B]", "10.0 ± 2.5"):
        assert expected in text


@needs_latex
def test_long_and_wide_tables_are_continued_and_lose_no_cell(tmp_path):
    def table(rows, columns):
        names = Column("Case", [f"row{row}" for row in range(rows)], names_row=True)
        cells = ([f"{rows}r{row}c{at}" for row in range(rows)] for at in range(columns))
        return Table("Same", [names, *(Column("Mean", own, True) for own in cells)])

    tables = [table(2400, 1), table(45, 30)]
    body = latex.render_tables(("same", one) for one in tables)
    cells = {cell for one in tables for row in one.rows for cell in row}
    assert cells <= set(compiled(tmp_path, body).split())


def test_a_continued_table_repeats_the_texts_before_its_numbers():
    names = [Column("For", ["fcn5"]), Column("Metric", ["Energy"])]
    table = Table("Tests", [*names, *[Column("Mean", ["1" * 20], True)] * 6])
    assert latex.render_tables([("tests", table)]).count("fcn5 & Energy & 1") == 2


def test_a_table_with_no_title_is_named_after_its_section():
    table = Table("", [Column("Cost (€)", ["-1.5 (-2 to a-1)"])], "A note.")
    text = latex.render(Document("study", "", [Section("Findings", [table])]))
    assert "\\caption{Findings. A note.}\n  \\label{tab:study-findings}" in text
    assert r"Cost (\texteuro{})" in text and "$-$1.5 ($-$2 to a-1)" in text


@needs_latex
def test_any_letter_compiles(tmp_path):
    codes = [*range(0x500), *range(0x1E00, 0x2300), 0xD800, 0x1F680]
    assert "[U+0416]" in compiled(
        tmp_path,
        "\n\n".join(
            escape("".join(map(chr, codes[at : at + 4]))) for at in range(0, len(codes), 4)
        ),
    )
