"""Draws the README's picture from a made-up run: python -m tests.support.readme_picture"""

import tempfile
from pathlib import Path

from rigbench.report.writing import write_all
from tests.support import screenshot
from tests.support.lab import ROOT
from tests.support.runs import RunBuilder, noisy, phase

# For each model and framework: the seconds of training, and the GPU's watts.
RESULTS = {
    "resnet50": {"pytorch": (42, 260), "jax": (51, 250)},
    "bert": {"pytorch": (66, 290), "jax": (54, 300)},
    "lstm": {"pytorch": (30, 240), "jax": (35, 160)},
}
# The page's header, its findings and one chart.
_HIDDEN = """
    section:not(#findings, #energy), #energy > :not(h2, :has(figure)), footer { display: none }
    body { padding-bottom: 0 }
"""


def frameworks(folder):
    run = RunBuilder(folder, "Simulated run: every number is made up")
    for model, results in RESULTS.items():
        for framework, (seconds, gpu_w) in results.items():
            watts = {"cpu": 85.0, "dram": 12.0, "gpu": gpu_w}
            run.series(
                model,
                noisy(seconds + 5, noise=0.015),
                host="gpu1",
                params={"model": model, "framework": framework},
                watts=watts,
                each=lambda wall, watts=watts: {
                    "phases": [phase("train", 5, wall - 5, watts, samples=64_000)]
                },
            )
    return run


def main():
    with tempfile.TemporaryDirectory() as folder, screenshot.chromium() as browser:
        write_all(frameworks(folder).folder)
        page, _ = screenshot.open_report(browser, Path(folder, "report.html"))
        page.add_style_tag(content=_HIDDEN)
        page.locator("body").screenshot(path=ROOT / "docs/report.png")


if __name__ == "__main__":
    main()
