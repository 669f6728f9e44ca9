"""The heat map of hosts and cases, in a real browser."""

import pytest

from rigbench.analysis.analysis import Analysis
from rigbench.report import fleet, tables
from rigbench.report.document import Document, Section
from rigbench.report.formats import html
from rigbench.store.reader import read_run
from tests.support import screenshot

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not screenshot.CHROMIUM, reason="needs chromium on PATH"),
]


def test_on_a_phone_a_cell_tells_its_numbers_and_leads_to_its_row(run):
    case = "a'\"] <b>{{x}}"
    for host, wall in (("node-01", 10), ("node-02", 15), ("node-03", 10)):
        run.series(case, [wall] * 3, host=host)
        run.series("other", [10] * 3, host=host)
    analysis = Analysis([read_run(run.folder)])
    sections = [fleet.section(analysis), Section("Results", [tables.time_table(analysis)])]
    (report := run.folder / "report.html").write_text(html.render(Document("t", "", sections)))

    with screenshot.chromium() as browser:
        phone = {"width": 360, "height": 800}
        page, trouble = screenshot.open_report(browser, report, viewport=phone)
        texts = page.locator("figure text").all_text_contents()
        cell = page.locator("figure").get_by_text("+50", exact=True)
        cell.hover()
        tip = page.locator("#vg-tooltip-element").inner_text()
        cell.click()
        (row,) = page.locator("table").last.locator("tbody tr:visible").all_inner_texts()

    assert {case, "node-02"} <= set(texts)
    assert tip == f"{case} on node-02: +50.0%; wall time 15.0 s, against 10.0 s"
    assert row.split("\t")[:2] == [case, "node-02"]
    assert not trouble
