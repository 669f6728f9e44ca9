"""The recipes that only read results, on stored runs whose numbers are known."""

import re
import shutil

import pytest

from tests.support.docs import follow
from tests.support.nightly import levels, nights, run_id, summarise
from tests.support.runs import RunBuilder, noisy, training

SECONDS = {"pytorch": (52, 31, 21, 17), "jax": (61, 33, 18, 12)}


def two_frameworks(experiment):
    run = RunBuilder(experiment / "20260102T030405Z", "training")
    for framework, times in SECONDS.items():
        for batch, seconds in zip((16, 32, 64, 128), times):
            run.series(
                "train",
                noisy(seconds, n=5, noise=0.03),
                host="gpu1",
                params={"framework": framework, "batch": batch},
                each=lambda wall: training(wall, {"cpu": 80, "gpu": 200}),
            )


def forty_nights(experiment):
    """One night is slow by chance. From the 26th on, with a new driver, all are 8% slower."""

    def host(night):
        return {"name": "gpu1", "software": {"nvidia_driver": "550.90" if night < 25 else "570.86"}}

    for run in nights(experiment, levels((60, 10), (69, 1), (60, 14), (64.8, 15)), host=host):
        summarise(run)


@pytest.mark.slow
def test_the_paper_has_the_figure_and_the_table(lab):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")
    two_frameworks(lab.cwd / "results/training")
    with follow("paper", lab) as recipe:
        recipe.run("rigbench plot")
        table = recipe.run("rigbench table")
        recipe.run("rigbench table")
        assert "Overfull" not in recipe.run("pdflatex")
    recipe.shows(table, re.escape(" ".join(table.split())))
    text = " ".join(lab.run(["pdftotext", "paper.pdf", "-"]).split())
    cells = re.findall(r"[\d.]+ ± [\d.]+", table)
    assert len(cells) == 8 and all(cell in text for cell in cells)
    assert all(words in text for words in ("Energy", "train phase", "CPU + GPU", "Table 1"))


def test_the_night_of_the_slowdown_is_found_with_its_driver(lab):
    forty_nights(lab.cwd / "results/nightly")
    with follow("slowdown", lab) as recipe:
        found = recipe.run("rigbench history")
        recipe.run("rigbench history")  # The change is old news, so it fails nothing.
    recipe.shows(found, run_id(25), "550.90.{1,5}570.86")
    assert run_id(10) not in found
    assert (lab.cwd / "results/nightly/history.html").exists()
