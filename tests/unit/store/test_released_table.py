"""Each *-trials.csv is what the first release made of a stored run. Never regenerate one."""

import csv
from pathlib import Path

import pytest
from click.testing import CliRunner

from rigbench.cli.main import main

HERE = Path(__file__).parent


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(("run", "trials"), [("format1", 10), ("format1-energy", 6)])
def test_a_stored_run_keeps_the_value_of_every_column(tmp_path, run, trials):
    result = CliRunner().invoke(main, ["report", str(HERE / run), "-o", str(tmp_path)])
    assert result.exit_code == 0
    released, made = rows(HERE / f"{run}-trials.csv"), rows(tmp_path / "trials.csv")
    assert len(released) == trials
    assert [{name: row[name] for name in released[0]} for row in made] == released
