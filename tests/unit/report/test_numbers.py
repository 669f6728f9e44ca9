import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.analysis.statistics import summarize
from rigbench.report.numbers import Scale, number, ratio, ratio_interval


@pytest.mark.parametrize(
    ("unit", "values", "shown"),
    [
        ("s", [12.30, 12.34, 12.38], "12.340 ± 0.099 s"),
        ("s", [0.0020, 0.0021, 0.0022], "2.10 ± 0.25 ms"),
        ("J", [41_000, 42_000, 43_000], "42.0 ± 2.5 kJ"),
        ("bytes", [2**29] * 3, "512.0 MiB"),
        ("", [1_200_000, 1_234_567, 1_300_000], "1,240,000 ± 130,000 "),
        ("s", [5.0, 5.0000001], "5.0000 ± 0.0001 s"),
        ("s", [1.23456], "1.235 s"),
    ],
)
def test_a_mean_is_shown_as_precisely_as_it_is_known(unit, values, shown):
    scale = Scale.fitting(unit, values)
    assert f"{scale.plus_minus(summarize(values))} {scale.unit}" == shown


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.floats(-1e100, 1e100, allow_subnormal=False))
def test_a_number_reads_back_within_its_digits(value):
    assert float(number(value).replace(",", "")) == pytest.approx(value, rel=5.01e-4, abs=0)


@pytest.mark.parametrize(
    ("value", "interval", "text"),
    [
        (1.099, (1.085, 1.11), "1.099 (1.085 to 1.110)"),
        (1.11, (1.085, 1.135), "1.110 (1.085 to 1.135)"),
        (1.09, (1.02, 1.4), "1.09 (1.02 to 1.40)"),
    ],
)
def test_a_ratio_has_the_digits_of_its_interval(value, interval, text):
    assert f"{ratio(value, interval)} ({ratio_interval(interval)})" == text
