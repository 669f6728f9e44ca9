"""report.html, offline in a real browser."""

from xml.etree import ElementTree

import pytest

from rigbench.report.writing import write_all
from tests.support import screenshot
from tests.support.runs import PROFILE, everything, noisy, phase, write_samples

pytestmark = pytest.mark.skipif(not screenshot.CHROMIUM, reason="needs chromium on PATH")

BACKGROUNDS = """() => [document.body, document.querySelector(".plot .main-svg")].map(
    (element) => getComputedStyle(element).backgroundColor)"""


@pytest.fixture(scope="module")
def browser():
    with screenshot.chromium() as browser:
        yield browser


def opened(browser, run, scheme="light"):
    write_all(run.folder)
    return screenshot.open_report(browser, run.folder / "report.html", scheme)


def test_every_chart_is_drawn_in_both_themes_and_saves_as_svg(browser, tmp_path):
    page, trouble = opened(browser, everything(tmp_path), "dark")
    assert page.locator("figure:has(.main-svg) h3").all_inner_texts() == [
        "Every trial",
        "Energy by part",
        "Speed-up",
        "Time against energy",
        "A typical trial",
        "Call graph",
    ]
    assert page.evaluate(BACKGROUNDS) == ["rgb(18, 22, 28)"] * 2
    page.click("#theme")
    screenshot.wait_for_charts(page)
    assert page.evaluate(BACKGROUNDS) == ["rgb(255, 255, 255)"] * 2

    dots = page.locator("figure").first
    assert dots.locator(".point").count() == 120 + 12  # Trials and means.
    assert {"load", "train"} <= set(
        page.locator("#over-time .shape-label-text").all_text_contents()
    )

    dots.locator("select").select_option("Energy of the work")
    dots.get_by_text("Energy of the train phase (J)").wait_for()
    assert dots.locator(".point").count() == 110 + 11  # One case has no phase.
    with page.expect_download() as download:
        dots.get_by_role("button").click()
    assert download.value.suggested_filename == "every-trial-energy-of-the-work.svg"
    assert "fcn5-pytorch on a" in ElementTree.parse(download.value.path()).getroot().itertext()

    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert trouble == []


def test_names_stay_text_and_no_energy_means_no_energy_charts(browser, run):
    names = ["</script><script>document.title=1</script>", '<a href="x">a</a> &amp; %{x}', "<!--"]
    run.record["experiment"] = "</title></body>"
    for name in names:
        profile = {**PROFILE, "functions": [{**f, "name": name} for f in PROFILE["functions"]]}
        for folder in run.series(name, noisy(10, 3), phases=[phase(name, 0, 9)], profile=profile):
            write_samples(folder, 10)
    page, trouble = opened(browser, run)
    assert page.title() == "</title></body> · rigbench"
    assert page.locator("#results .ytick").all_text_contents() == names
    assert set(names) <= set(page.locator("td").all_text_contents())
    assert page.locator("#over-time .shape-label-text").all_text_contents() == ["script>"]
    assert (page.locator("main a").count(), page.locator("#energy").count()) == (0, 0)
    assert trouble == []
