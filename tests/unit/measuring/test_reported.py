import math

from rigbench.measuring.reported import MOST_VALUES, Reports


def test_a_series_keeps_its_last_value_and_nan_is_no_value():
    reports = Reports()
    for step in range(MOST_VALUES + 5):
        reports.add("accuracy", float(step))
    for name, value in [("loss", 1.0), ("loss", math.nan), ("samples", math.inf), ("samples", 4.0)]:
        reports.add(name, value)
    (series,) = reports.values().values()
    assert (len(series), series[-1]) == (MOST_VALUES, MOST_VALUES + 4)
    assert {name: reason.text for name, reason in reports.missing.items()} == {
        "loss": "the workload reported nan",
        "samples": "the workload reported inf",
    }
