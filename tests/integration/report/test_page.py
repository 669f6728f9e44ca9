"""The page, offline in a real browser: a small document for its behaviour, and whole reports."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from rigbench.analysis.analysis import Analysis
from rigbench.report import contents
from rigbench.report.charts import plots, vega
from rigbench.report.document import (
    ABSENT,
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
from rigbench.report.formats import html
from rigbench.store.reader import read_run
from tests.support import screenshot
from tests.support.links import dead_links, links_of
from tests.support.runs import (
    PROFILE,
    RunBuilder,
    everything,
    noisy,
    phase,
    training,
    write_samples,
)

pytestmark = pytest.mark.skipif(not screenshot.CHROMIUM, reason="needs chromium on PATH")

LAPTOP = {"width": 1280, "height": 800}
DARK_PAPER, DARK_INK, LIGHT_INK = "rgb(18, 22, 28)", "rgb(227, 232, 238)", "rgb(27, 33, 41)"
HOSTS = [f"gpu{number}" for number in range(1, 13)]
ASCENDING = {
    "Mean": ["-3 ± 1", "6.5 (0.7 to 63.7)", "999 ± 2", "1,234 ± 5", "1.0e+13"],
    "Time": ["800 µs", "90 ms", "950.0 ± 1.5 ms", "1.2 s", "11 s"],
    "Size": ["2 MiB", "900 MiB", "1.5 GiB", "4 GiB", "12 GiB"],
    "p": ["< 0.001", "0.001", "0.020", "0.100", "constant"],
    "Change": ["−12.0%", "-2.5%", "+0.4%", "+3.0%", "+1,100%"],
    "Host": ["a", "gpu2", "GPU3", "gpu10", "gpu10b"],
    "Case": ["lr=1e-05", "lr=0.001", "lr=0.01", "lr=0.25", "lr=0.3"],
    "Kernel": ["5.15.0", "6.1.0", "6.9.2", "6.10.0", "6.10.11"],
}
SHOWN = "(part) => [...part.querySelectorAll('tbody tr:not([hidden])')].map((r) => r.innerText)"
SORTED_BY_EACH = """(table) => [...table.querySelectorAll("th button")].map((button, at) => {
    button.click();
    return [...table.tBodies[0].rows].map((row) => row.cells[at].innerText.trim());
})"""


def dots(title):
    data = {"host": HOSTS[:3], "case": ["b"] * 3, "x": [1, 2, 3], "tip": ["<b>tip</b>"] * 3}
    mark = {"type": "circle", "size": 400}
    layer = plots.layer(mark, data, x=plots.axis("x", "Seconds"), tooltip=plots.TOOLTIP)
    return plots.figure(title, "In the train phase", [layer], 200)


def small_document():
    hosts, cases = zip(*((host, case) for host in HOSTS for case in "abcd"))
    names = [Column("Host", list(hosts)), Column("Case", list(cases))]
    mixed = [
        Column(title, [cells[3], ABSENT, cells[0], cells[4], cells[2], cells[1]], at < 5)
        for at, (title, cells) in enumerate(ASCENDING.items())
    ]
    wide = [Column(f"Column {at}", [f"1,234.{at:02} ± 0.12"], True) for at in range(22)]
    links = [
        Link("Its rows", "Results", cells=("gpu1",)),
        Link("Its energy", "Far chart", "Energy"),
        Link("Its log", "The log"),
    ]
    hottest = {view: Table(f"Of {view}", [Column("Name", [view])]) for view in ("Speed", "Energy")}
    chart = Chart(
        "Far chart",
        {view: dots(f"{view} drawn") for view in hottest},
        tables=hottest,
        link=Link("Click a dot.", "Times", cells=("host", "case")),
        commands={view: f"rigbench plot --y {view}" for view in hottest},
    )
    findings = [Finding("gpu1 is slow.", "", links), "Second.", "Third finding."]
    results = [
        Table("Times", names, folded=True),
        Table("Phases", names),
        Table("Rates", [Column("Rate", ["1", "2"], True)], row_names=["gpu10", "gpu1"]),
        Table("Mixed", mixed),
        Table("Wide", wide, folded=True),
    ]
    sections = [
        Section("Findings", [Bullets(findings, 1)], "findings"),
        Section("Results", results),
        Section("Charts", [*["A paragraph."] * 20, chart]),
        Section("Failures", [CodeBlock("out of memory", "The log", folded=True), *["End."] * 30]),
    ]
    return Document("small", "A document", sections)


@pytest.fixture(scope="module")
def browser():
    with screenshot.chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return written(small_document(), tmp_path_factory.mktemp("page"))


@pytest.fixture
def open_page(browser):
    """No page may log an error, break its own policy or ask the network for anything."""
    opened = []

    def open_page(file, scheme="light", **options):
        options = {"draw": False, "viewport": LAPTOP, **options}
        opened.append(screenshot.open_report(browser, file, scheme, **options))
        opened[-1][0].set_default_timeout(60_000)
        return opened[-1][0]

    yield open_page
    for page, trouble in opened:
        page.close()
        assert trouble == []


def written(document, folder):
    (folder / "report.html").write_text(html.render(document), encoding="utf-8")
    return folder / "report.html"


def report_of(run):
    document = contents.full_report(Analysis([read_run(run.folder)]))
    return document, written(document, run.folder)


def shown(page, anchor):
    return [row.split("\t") for row in page.locator(anchor).evaluate(SHOWN)]


def wait_until(page, condition):
    """Playwright's own wait_for_function needs eval, which the page's policy forbids."""
    assert page.evaluate(f"""async () => {{
        for (const end = Date.now() + 60_000; Date.now() < end; ) {{
            if ({condition}) return true;
            await new Promise((resolve) => setTimeout(resolve, 20));
        }}
    }}"""), condition


def wait_at_top(page, anchor):
    """Just below the bar of sections."""
    top = f"document.querySelector('{anchor}').getBoundingClientRect().top"
    wait_until(page, f"Math.abs({top} - 52) < 3")


def wait_for_view(page, view):
    """The menu, the picture, the table and the command all show it."""
    page.locator("#far-chart svg").get_by_text(f"{view} drawn").wait_for()
    assert page.input_value("#far-chart select") == view
    assert page.locator("#far-chart summary:visible").all_inner_texts() == [f"Of {view}"]
    assert page.locator("#far-chart pre:visible").all_inner_texts() == [f"rigbench plot --y {view}"]


def style(locator, name):
    return locator.evaluate("(element, name) => getComputedStyle(element)[name]", name)


def printed(page, file, paper):
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext on PATH")
    page.pdf(path=file, format=paper)
    command = ["pdftotext", "-layout", file, "-"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_tables_sort_by_value_and_filter_by_words(open_page, small):
    page = open_page(small)
    before = shown(page, "#mixed")
    in_turn = page.locator("#mixed table").evaluate(SORTED_BY_EACH)
    assert in_turn == [[*cells, ABSENT] for cells in ASCENDING.values()]
    page.locator("#mixed th button").last.press("Enter")
    assert [row[-1] for row in shown(page, "#mixed")] == [*ASCENDING["Kernel"][::-1], ABSENT]
    assert page.locator("#mixed th[aria-sort=descending]").all_text_contents() == ["Kernel"]
    page.keyboard.press("Space")
    assert shown(page, "#mixed") == before
    assert not page.is_visible("#mixed .filter") and page.locator("#wide th button").count() == 0

    assert page.inner_text("#phases [role=status]") == "48 rows"
    for words, count in (("GPU1", 4), ("pu1", 16), ("b gpu12", 1), ("(", 0)):
        page.fill("#phases input", words)
        assert page.inner_text("#phases [role=status]").startswith(f"Showing {count} of 48 rows")
        assert len(shown(page, "#phases")) == count
    page.click("#phases .filter button")
    assert (page.input_value("#phases input"), len(shown(page, "#phases"))) == ("", 48)


def test_links_lead_to_their_evidence_and_back(open_page, small):
    page = open_page(small)
    assert page.locator(".plot svg").count() == 0  # It is far from the window.
    page.click("text=Its rows")
    wait_at_top(page, "#times")
    assert shown(page, "#times") == shown(page, "#phases") == [["gpu1", case] for case in "abcd"]
    assert page.inner_text("#times [role=status]") == "Showing 4 of 48 rows, with “gpu1”"
    assert shown(page, "#rates") == [["2"]]
    page.click("#times .filter button")
    assert page.locator(".filtered").count() == 0

    page.go_back()
    wait_until(page, "scrollY === 0")
    assert page.evaluate("document.activeElement.textContent") == "Its rows"
    assert not page.is_visible("#times table")

    page.click("text=Its energy")
    wait_for_view(page, "Energy")
    wait_at_top(page, "#far-chart")
    page.locator("#far-chart .mark-symbol path").nth(1).click()
    wait_at_top(page, "#times")
    assert shown(page, "#times") == [["gpu2", "b"]]
    page.go_back()
    wait_at_top(page, "#far-chart")
    page.go_back()
    wait_for_view(page, "Speed")
    page.click("text=Its log")
    assert page.is_visible("text=out of memory")


@pytest.mark.slow
def test_menus_filters_and_charts_agree_after_reload_and_back(open_page, small):
    page = open_page(small)
    page.click(".theme")
    page.fill("#phases input", "gpu2")
    page.locator("#phases th button").last.dblclick()
    page.click("nav >> text=Charts")
    page.select_option("#far-chart select", "Energy")
    for leave in (page.reload, lambda: page.goto("about:blank") or page.go_back()):
        leave()
        wait_for_view(page, "Energy")
        wait_at_top(page, "#charts")
        assert page.input_value("#phases input") == "gpu2"
        assert shown(page, "#phases") == [["gpu2", case] for case in "dcba"]
        assert style(page.locator("body"), "backgroundColor") == DARK_PAPER


@pytest.mark.slow
def test_a_dark_page_has_dark_tooltips_and_saves_and_prints_light(open_page, small, tmp_path):
    page = open_page(small, "dark")
    page.fill("#phases input", "gpu12")
    page.select_option("#far-chart select", "Energy", force=True)
    page.reload()
    assert page.locator(".plot svg").count() == 0
    page.evaluate("""matchMedia("print").addEventListener("change", ({ matches }) => {
        const title = document.querySelector(".role-title-text text");
        if (matches) window.ink = getComputedStyle(title).fill;
    })""")
    for paper in ("A4", "Letter"):
        text = printed(page, tmp_path / "page.pdf", paper)
        assert "Energy drawn" in text and "Energy (view 2 of 2)" in text
        assert "Showing 4 of 48 rows, with “gpu12”" in text
        assert "Third finding." in text and "out of memory" in text
        assert len(re.findall(r"gpu\d+ +[a-d]\n", text)) == 48 + 4
        assert all(f"1,234.{at:02}" in text for at in range(22))
    assert page.evaluate("ink") == LIGHT_INK
    assert not page.is_visible("#times table")

    screenshot.wait_for_charts(page)
    assert style(page.locator(".role-title-text text"), "fill") == DARK_INK
    page.locator(".mark-symbol path").first.hover()
    tooltip = page.locator("#vg-tooltip-element")
    assert (tooltip.inner_text(), style(tooltip, "backgroundColor")) == ("<b>tip</b>", DARK_PAPER)
    with page.expect_download() as download:
        page.click("text=Save as SVG")
    assert download.value.suggested_filename == "far-chart-energy.svg"
    picture = download.value.path().read_text()
    assert {"Energy drawn", "Seconds"} <= set(ElementTree.fromstring(picture).itertext())
    assert "var(" not in picture and vega.LIGHT["ink"] in picture and vega.LIGHT["paper"] in picture


@pytest.mark.slow
def test_a_chart_that_cannot_be_drawn_says_so(browser, tmp_path):
    fails = [{"calculate": "datum.x.y.z", "as": "z"}]
    faulty = {**dots("Faulty"), "data": {"values": [{}]}, "layer": [{"mark": "point"}]}
    views = {"Running": {**faulty, "transform": fails}, "Parsing": {}, "Sound": dots("Sound")}
    document = Document("t", "", [Section("Charts", [Chart("Dots", views)])])
    page, _ = screenshot.open_report(browser, written(document, tmp_path))
    for view in views:
        page.select_option("select", view)
        screenshot.wait_for_charts(page)
        says_so = "The chart “Dots” could not be drawn" in page.inner_text(".plot")
        assert (says_so, page.is_visible("text=Save as SVG")) == (view != "Sound", view == "Sound")
    page.close()


def test_tables_and_text_read_without_javascript(open_page, small):
    page = open_page(small, java_script_enabled=False)
    assert page.locator("#phases tbody tr").count() == 48
    assert page.locator("#far-chart summary:visible").count() == 2
    assert page.locator("button:visible, select:visible").count() == 0
    assert page.get_attribute("text=Its log", "href") == "#the-log"


@pytest.mark.slow
def test_a_whole_report_is_small_and_fits_a_phone(open_page, tmp_path):
    document, file = report_of(everything(tmp_path))
    assert file.stat().st_size < 1.5e6
    assert links_of(document) and dead_links(document) == []
    phone = {"width": 390, "height": 844}
    page = open_page(file, draw=True, viewport=phone, is_mobile=True, has_touch=True)
    titles = page.locator("figure:has(svg) h3").all_text_contents()
    assert {"Every trial", "Energy by part", "Speed-up", "A typical trial", "Call graph"} < {
        *titles
    }
    assert page.locator("h3:visible").count() == page.locator("select:visible").count()
    assert len(titles) == page.locator("figure").count()
    widths = page.locator(".plot svg").evaluate_all(
        "(all) => all.map((s) => s.viewBox.baseVal.width)"
    )
    assert all(340 < width < 390 for width in widths), widths
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    page.locator("#over-time .plot").evaluate("(plot) => plot.scrollIntoView()")
    start = page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    for kind, y in (("Start", 500), *(("Move", y) for y in range(480, 280, -40)), ("End", None)):
        points = [{"x": 200, "y": y}] if y else []
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    wait_until(page, f"scrollY > {start + 100} && visualViewport.scale === 1")

    page.set_viewport_size({"width": 844, "height": 390})
    page.locator("#over-time .plot").evaluate("(plot) => plot.scrollIntoView()")
    wait_until(page, "document.querySelector('#over-time svg').viewBox.baseVal.width > 750")


@pytest.mark.slow
def test_the_first_screen_has_the_findings_with_their_table(open_page, tmp_path):
    run = RunBuilder(tmp_path)
    for model, times in (("resnet", (10, 13)), ("bert", (20, 17)), ("lstm", (5, 6))):
        for task in ("train", "infer"):
            for framework, time in zip(("pytorch", "tensorflow"), times):
                params = {"model": model, "framework": framework}
                run.series(f"{framework}-{task}", noisy(time, 4), task=task, params=params)
    page = open_page(report_of(run)[1])
    box = page.locator("#findings").bounding_box()
    assert box["y"] + box["height"] < LAPTOP["height"]
    assert len(shown(page, "#findings")) == 6
    page.locator("#findings td a").first.click()
    assert page.locator("#comparisons .filtered").count() == 1


@pytest.mark.slow
def test_names_stay_text(open_page, run):
    names = ["</script><script>document.title=1</script>", '<a href="x">a</a> &amp; \'${x}', "<!--"]
    run.record["experiment"] = "</title></body>"
    for at, name in enumerate(names, 1):
        profile = {**PROFILE, "functions": [{**f, "name": name} for f in PROFILE["functions"]]}
        walls = noisy(10 * at, 3)
        for folder in run.series(name, walls, phases=[phase(name, 0, 9)], profile=profile):
            write_samples(folder, 10, 20)
    document, file = report_of(run)
    links = [Link(name, "Wall time of the whole process", cells=(name,)) for name in names]
    document.sections.append(Section(names[1], [Bullets([Finding("See", "", links)])]))
    page = open_page(written(document, file.parent), draw=True)
    assert page.title() == "</title></body> · rigbench"
    assert set(names) <= set(page.locator("#results svg text").all_text_contents())
    assert (page.locator("a[href=x]").count(), page.locator("#energy").count()) == (0, 0)
    page.locator("section").last.locator("a").nth(1).click()
    assert [row[0] for row in shown(page, ".filtered")] == [names[1]]


@pytest.mark.slow
def test_a_fleets_page_has_every_row(tmp_path):
    run = RunBuilder(tmp_path)
    with run.saved_once():
        for host in range(20):
            for case in range(30):
                walls = noisy((5 + case) * (1.3 if host == 17 else 1), 2, seed=host)
                place = {"host": f"gpu{host}", "task": f"task{case}"}
                run.series(f"w{case}", walls, **place, each=lambda wall: training(wall, {}))
    document = contents.full_report(Analysis([read_run(run.folder)]))
    sizes = {table.title: len(table.rows) for table in document.tables}
    assert (sizes["Wall time of the work"], sizes["Wall time by phase"]) == (600, 1200)
    assert [table.title for table in document.tables if table.left_out] == []
    assert dead_links(document) == []
    results = next(section for section in document.sections if section.title == "Results")
    assert "the cases that the findings name come first" in results.blocks[0]
