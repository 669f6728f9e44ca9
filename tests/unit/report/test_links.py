"""Links, folded lists and limits, as far as they can be seen with no browser."""

import json
import re

import pytest

from rigbench.analysis.analysis import Analysis
from rigbench.report import contents, methods, rows, tables
from rigbench.report.charts import case_rows, scaling_chart, serving_charts, vega
from rigbench.report.document import (
    Bullets,
    Chart,
    CodeBlock,
    Column,
    Document,
    Finding,
    Link,
    Section,
    Table,
)
from rigbench.report.formats import html, latex, markdown
from rigbench.report.formats.links import Anchors, Target
from rigbench.store.reader import read_run
from tests.support.chart_runs import scaled, served
from tests.support.links import dead_links
from tests.support.runs import RunBuilder, training

TIMES = Table("Times", [Column("Host", ["gpu1", "gpu10"]), Column("Case", ["a", "b"])])
VIEWS = ["a on gpu10, repetition 1", "a on gpu1, repetition 2", "b on gpu2.lab", "b on gpu2-new"]


def linking(*links):
    hottest = {VIEWS[1]: Table("Hottest", [Column("Function", ["matmul"])])}
    chart = Chart("Times", {view: {} for view in VIEWS}, tables=hottest)
    findings = Section("Findings", [Bullets([Finding("A claim.", "", links)])])
    return Document("t", "", [findings, Section("Results", [chart, TIMES, CodeBlock("x", "Log")])])


@pytest.mark.parametrize(
    ("link", "target"),
    [
        (Link("see", "Results"), Target("results")),
        (Link("see", "Log"), Target("log")),
        (Link("see", "Hottest"), Target("hottest")),
        (Link("see", "Times", "a on gpu1"), Target("times", 1)),
        (Link("see", "Results", "a on gpu10"), Target("times", 0)),
        (Link("see", "Times", cells=("gpu1", "a")), Target("times--2", cells=("gpu1", "a"))),
        (Link("see", "Results", cells=("b",)), Target("results", cells=("b",))),
    ],
)
def test_a_link_finds_the_part_that_has_its_view_or_rows(link, target):
    document = linking(link)
    assert Anchors(document).target(link) == target
    assert dead_links(document) == []


def test_a_findings_chart_opens_at_the_view_that_has_its_case(run, monkeypatch):
    monkeypatch.setattr(case_rows, "IN_A_VIEW", 1)
    monkeypatch.setattr(scaling_chart, "_LINES_IN_A_VIEW", 1)
    monkeypatch.setattr(serving_charts, "_CURVES_IN_A_VIEW", 1)
    for name in ("first", "second"):
        scaled(run, f"{name}-net", (1, 2), task=name)
        served(run, f"{name}-chat")
    for framework, seconds in (("slow", 9), ("fast", 3)):
        run.series("pair", [seconds, seconds + 0.1, seconds], params={"framework": framework})
    document = contents.full_report(Analysis([read_run(run.folder)]))
    blocks = [block for section in document.sections for block in section.blocks]
    charts = {block.title: block for block in blocks if isinstance(block, Chart)}
    lists = (block for block in document.sections[0].blocks if isinstance(block, Bullets))
    anchors, page, opened = Anchors(document), html.render(document), set()
    for finding in (one for block in lists for one in block.items):
        for link in (link for link in finding.links if link.title in charts):
            target = anchors.target(link, finding.names)
            view = list(charts[link.title].views.values())[target.view]
            assert finding.names[0].case["workload"] in json.dumps(view), finding.claim
            assert f'href="#{target.anchor}" data-view="{target.view}"' in page
            opened.add(link.title)
    assert len(opened) == 4


def test_a_page_with_charts_has_the_licences_of_their_script():
    page = html.render(linking())
    notices = page[page.index("<!--") : page.index("-->")]
    assert "University of Washington" in notices and "Redistributions in binary form" in notices


def test_a_link_that_leads_nowhere_is_left_out():
    links = [
        Link("dead", "Energy"),
        Link("dead", "Times", "b on gpu2"),
        Link("dead", "Times", cells=("gpu1", "b")),
        Link("dead", "Results", cells=("gpu",)),
    ]
    document = linking(*links)
    assert dead_links(document) == links
    assert ">dead<" not in html.render(document)


def test_formats_without_charts_show_the_tables_of_their_views():
    assert "matmul" in markdown.render(linking()) and "matmul" in latex.render(linking())


def test_a_long_list_is_folded_in_the_page_and_counted_elsewhere():
    items = Bullets([f"item {at}" for at in range(2_010)], 3, "report.html")
    document = Document("t", "", [Section("Warnings", [items])])
    assert "- item 2\n- And 2,007 more, in report.html." in markdown.render(document)
    _, folded = html.render(document).split("<summary>And 2,007 more</summary>")
    assert len(re.findall(r"<li>item \d+", folded)) == 2_000
    assert "The last 7 do not fit" in folded


def test_each_colour_of_the_figures_has_a_dark_one():
    page = html.render(Document("t", "", []))
    light, dark = page.partition("</style>")[0].split(':root[data-theme="dark"]', 1)
    for name, colour in vega.LIGHT.items():
        assert f"--{name}: {colour};" in light and f"--{name}:" in dark


def test_limits_keep_a_fleets_phases_and_say_what_they_leave_out(tmp_path, monkeypatch):
    run = RunBuilder(tmp_path)
    run.record["files"] = {f"file{at}": "0" * 64 for at in range(5)}
    for host in "abcd":
        run.host(host, packages={"w": {"torch": f"2.{host}"}})
        run.series("w", [1, 2], host=host, each=lambda wall: training(wall, {}))
    analysis = Analysis([read_run(run.folder)])
    monkeypatch.setattr(rows, "MOST_ROWS", 4)
    assert len(tables.phase_table(analysis).rows) == 8
    monkeypatch.setattr(rows, "MOST_ROWS", 3)
    assert tables.phase_table(analysis).footnote.endswith("5 more rows are in summary.json.")

    monkeypatch.setattr(methods, "MOST_ROWS", 3)
    monkeypatch.setattr(methods, "_MOST_ENVIRONMENTS", 2)
    assert [table.footnote for table in methods.hosts_section(analysis).blocks] == [
        "1 more row is in each host.json.",
        "1 more row is in each host.json.",
        "2 more rows are in each host.json and trial.json.",
    ]
    assert methods.methods_section(analysis).blocks[-1].text.endswith("And 2 more, in run.json.")
