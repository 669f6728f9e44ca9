"""Reading and zooming a chart over time, in a real browser."""

import pytest
from playwright.sync_api import expect

from rigbench.analysis.analysis import Analysis
from rigbench.report.document import Document
from rigbench.report.formats import html
from rigbench.report.timelines import timelines_section
from rigbench.store.reader import read_run
from tests.support import screenshot

pytestmark = pytest.mark.skipif(not screenshot.CHROMIUM, reason="needs chromium on PATH")

IS_TAKEN = """(chart, keys) => {
    const box = chart.getBoundingClientRect();
    const place = { clientX: box.x + box.width / 2, clientY: box.y + box.height / 2 };
    const turn = new WheelEvent("wheel", {
        ...place, ...keys, deltaY: -2000, bubbles: true, cancelable: true });
    return !document.elementFromPoint(place.clientX, place.clientY).dispatchEvent(turn);
}"""


@pytest.mark.slow
def test_a_reader_can_hover_and_zoom_and_a_plain_wheel_is_left_to_the_page(run, tmp_path):
    rows = "".join(f"{time},{50 + time // 10}\n" for time in range(0, 101, 10))
    folder = run.trial("w", 100, watts={"cpu": 55.0})
    (folder / "samples.csv").write_text(f"time_s,cpu_power_w\n{rows}")
    section = timelines_section(Analysis([read_run(run.folder)]))
    (tmp_path / "page.html").write_text(html.render(Document("t", "", [section])), "utf-8")

    with screenshot.chromium() as browser:
        page, trouble = screenshot.open_report(browser, tmp_path / "page.html")
        line = page.locator(".plot .mark-line")
        last_tick = page.locator(".role-axis-label").get_by_text("100", exact=True)
        box = line.bounding_box()
        x, y = box["x"] + box["width"] * 0.51, box["y"] + box["height"] / 2
        page.mouse.move(x, y + 20)
        expect(page.locator(".mark-symbol.role-mark path")).to_have_count(11)
        page.mouse.move(x, y + 10)
        expect(page.locator("#vg-tooltip-element")).to_have_text("CPU: 55 W at 50 s")

        assert not line.evaluate(IS_TAKEN, {})
        expect(last_tick).to_have_count(1)
        assert line.evaluate(IS_TAKEN, {"ctrlKey": True})
        expect(last_tick).to_have_count(0)
        page.mouse.dblclick(x, y)
        expect(last_tick).to_have_count(1)
        assert trouble == []
