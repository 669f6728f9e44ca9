"""Every view of every chart in Chromium, with its fonts and Vega's expression interpreter."""

import json

import pytest

from rigbench.report.charts import vega
from tests.support.chart_runs import awkward, hostile
from tests.support.figures import FAULTY, charts_of
from tests.support.runs import everything
from tests.support.screenshot import CHROMIUM, chromium

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is absent")]

PHONE, SCREEN = 360, 1150
DRAW = """async (json) => {
    const said = [];
    console.warn = console.error = (...words) => said.push(words.join(" "));
    const element = document.body.appendChild(document.createElement("div"));
    const options = { renderer: "svg", actions: false, ast: true, mode: "vega-lite", logLevel: 2 };
    const { view, finalize } = await vegaEmbed(element, JSON.parse(json), options);
    const svg = element.querySelector("svg");
    const labels = [...svg.querySelectorAll(".role-mark text")].filter((one) => one.textContent);
    const boxes = labels.map((one) => one.getBoundingClientRect());
    const over = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
    const found = {
        said,
        width: svg.width.baseVal.value,
        plot: view.width(),
        title: svg.querySelector(".role-title-text")?.textContent,
        cut: svg.querySelector(".role-title")?.textContent.match(/.{0,60}…/)?.[0],
        piled: labels.filter((_, at) => boxes.slice(0, at).some((box) => over(box, boxes[at])))
            .map((one) => one.textContent),
        broken: /NaN|undefined/.test(svg.outerHTML),
    };
    finalize();
    element.remove();
    return found;
}"""


@pytest.fixture(scope="module")
def draw():
    with chromium() as browser:
        page = browser.new_page(offline=True)
        page.add_script_tag(content=vega.script())
        yield lambda figure, width: page.evaluate(
            DRAW, json.dumps({**figure, "config": vega.config(width=width)})
        )


def test_a_warning_would_be_seen(draw):
    assert "is dropped" in draw(FAULTY, PHONE)["said"][0]


@pytest.mark.parametrize("make", [everything, hostile, awkward])
def test_every_view_is_drawn_whole_with_no_warning(draw, make, tmp_path):
    faults = []
    for chart in charts_of(make(tmp_path)).values():
        for number, (name, figure) in enumerate(chart.views.items()):
            for width in (PHONE,) if number else (PHONE, SCREEN):
                found = draw(figure, width)
                fits = found["width"] == width and found["plot"] > 0.45 * width
                is_clean = not (found["said"] or found["piled"] or found["cut"] or found["broken"])
                if not (fits and is_clean and found["title"]):
                    faults.append((chart.title, name, width, found))
    assert not faults, "\n".join(map(str, faults))
