"""What a figure shows once Vega has drawn it."""

from collections import defaultdict

import vl_convert

from rigbench.analysis.analysis import Analysis
from rigbench.report import contents
from rigbench.report.charts import plots, vega
from rigbench.report.document import Chart
from rigbench.store.reader import read_run

FAULTY = plots.layer("point", {"a": [1]}, x=plots.axis("a", "a", type="log", zero=True))


def charts_of(run):
    """The charts of the report of `run.folder`, by title."""
    report = contents.full_report(Analysis([read_run(run.folder)]))
    blocks = (block for section in report.sections for block in section.blocks)
    return {block.title: block for block in blocks if isinstance(block, Chart)}


def first_view(chart):
    return next(iter(chart.views.values()))


def rows(layer):
    """The data of a `plots.layer`, with a dict for each mark."""
    (columns,) = layer["data"]["values"]
    return [dict(zip(columns, row)) for row in zip(*columns.values())]


class Drawing:
    """Reads values off the axes' labelled ticks, as a person with a ruler would."""

    def __init__(self, figure, width=vega.WIDTH):
        spec = {**figure, "config": vega.config(width=width)}
        scene = vl_convert.vegalite_to_scenegraph(spec, "6.4", allowed_base_urls=[])
        self.width = scene["width"]
        self._items = defaultdict(list)
        self._collect(scene["scenegraph"])

    def _collect(self, mark):
        self._items[mark["role"], mark["marktype"]] += mark["items"]
        for child in (child for item in mark["items"] for child in item.get("items", [])):
            self._collect(child)

    def marks(self, kind):
        return self._items["mark", kind]

    def texts(self, role="mark"):
        texts = (item.get("text", "") for item in self._items[role, "text"])
        return [" ".join(text) if isinstance(text, list) else text for text in texts]

    def value(self, on, pixel):
        """On a linear axis, "x" or "y"."""
        labels = self._items["axis-label", "text"]
        own = [one for one in labels if (one["baseline"] == "top") == (on == "x")]
        first, last = (float(own[at]["text"].replace(",", "")) for at in (0, -1))
        return first + (last - first) * (pixel - own[0][on]) / (own[-1][on] - own[0][on])
