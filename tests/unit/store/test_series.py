"""From what a workload reports to the columns of trials.csv, and the reason for each null."""

import math

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rigbench
from rigbench.logs.rules import MAX_VALUES
from rigbench.measuring.reported import Reports, apply_rules, broken_limit
from rigbench.model.reason import Reason, gaps
from rigbench.store import trials
from rigbench.store.reader import read_run
from rigbench.store.reductions import reduce_reported
from rigbench.store.values import Key, missing_reason, series_keys, trial_values
from tests.support.runs import phase
from tests.support.trials import rule

NAN = math.nan
LATENCIES = [10.0] * 98 + [900.0, 1.0]


def said(**values):
    """The `reported` and `missing` of a span in which these values were reported, in order."""
    reports = Reports()
    for name, series in values.items():
        for value in series:
            reports.add(name, value)
    return {"reported": reports.values(), "missing": gaps(reports.missing)["missing"]}


def recurring(name, *records):
    return [phase("p", at, 1.0, {"cpu": 10}) | said(**{name: r}) for at, r in enumerate(records)]


def chosen(reduce="last", skip=0):
    return {"reduce": reduce, "skip": skip}


@pytest.fixture
def figures(run):
    """Stores a trial of 4 s at 10 W, and gives a function from a key to its value or reason."""

    def figures(**record):
        run.trial("w", 4.0, watts={"cpu": 10}, **record)
        stored = read_run(run.folder)
        trial = stored.trials[-1].record
        values = trial_values(trial, stored)

        def figure(name, span="", reported=True):
            key = Key(name, span, reported)
            reason = missing_reason(trial, stored, key)
            assert (reason is None) == (values.get(key) is not None)
            return str(reason) if reason else values[key]

        return figure

    return figures


def test_a_series_has_percentiles_in_the_trial_and_over_a_recurring_phase(run):
    run.trial("w", 100, **said(ms=LATENCIES), phases=recurring("ms", *zip(LATENCIES)))
    (row,) = rigbench.load(run.folder).trials
    for span in ("", "p/"):
        found = [row[f"{span}reported.ms{end}"] for end in ("", ".mean", ".p50", ".p95", ".p99")]
        assert found == pytest.approx([1, 18.81, 10, 10, 18.9])
    keys = series_keys(read_run(run.folder).trials[0].record)
    assert (keys[Key("ms", "p", True)], keys[Key("ms.p95", "", True)]) == (chosen(), chosen("p95"))


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=30), st.data())
def test_every_reduction_agrees_with_numpy_however_the_records_fall(values, data):
    skip, cut = (data.draw(st.integers(0, len(values) - 1)) for _ in range(2))
    records = recurring("x", values[:cut], values[cut:])
    kept = numpy.array(values[skip:])
    expected = {
        name: getattr(numpy, name)(kept) for name in ("mean", "median", "sum", "min", "max")
    }
    expected |= {f"p{p}": numpy.percentile(kept, p) for p in (0, 5, 99.9, 100)} | {"last": kept[-1]}
    for how, value in expected.items():
        found = reduce_reported(records, {"x": chosen(how, skip)})
        assert found["x"].figure == pytest.approx(value, abs=1e-4)
        assert found["x.p50"].figure == pytest.approx(expected["median"], abs=1e-4)


@pytest.mark.parametrize("values", [[5.0], [5.0, 6.0]])
@pytest.mark.parametrize("how", ["last", "sum"])
def test_skipping_every_value_leaves_none(figures, values, how):
    figure = figures(**said(x=values), reductions={"x": chosen(how, 2)})
    assert "`skip: 2` leaves none" in figure("x") == figure("x.p50")


@pytest.mark.parametrize("bad", [NAN, math.inf, "n/a"])
def test_a_bad_value_spoils_whatever_depends_on_it(figures, bad):
    values = [1.0, bad, 2.0, 4.0]
    record = {**said(x=values), "phases": recurring("x", *zip(values))}
    plain, skipped = figures(**record), figures(**record, reductions={"x": chosen("mean", 2)})
    for span in ("", "p"):
        assert (plain("x", span), skipped("x", span)) == (4, 3)
        assert all(isinstance(plain(f"x.{how}", span), str) for how in ("mean", "p50", "p99"))


@pytest.mark.parametrize(("bad", "reason"), [(NAN, "reported nan"), ("gone", "the text 'gone'")])
def test_a_recurring_phase_that_ends_badly_has_no_value(figures, bad, reason):
    values = [0.9, 0.5, bad]
    figure = figures(**said(loss=values), phases=recurring("loss", *zip(values)))
    for span in ("", "p"):
        assert reason in figure("loss", span)
        assert reason in figure("loss.mean", span)


def test_skip_does_not_count_past_a_record_whose_values_were_lost(figures):
    phases = recurring("x", [1.0, 1.0, NAN], [2.0, 3.0])
    assert "nan" in figures(phases=phases, reductions={"x": chosen("sum", 2)})("x", "p")


def test_a_phase_that_reports_now_and_then_keeps_its_last_value(figures):
    assert figures(phases=recurring("accuracy", [0.5], [0.7], []))("accuracy", "p") == 0.7


@pytest.mark.parametrize(("own", "expected"), [(7.0, 7), (NAN, "the workload reported nan")])
def test_a_reported_name_is_never_replaced_by_a_statistic(figures, own, expected):
    figure = figures(**said(**{"x": [1.0, 3.0], "x.p50": [own]}))
    assert (figure("x.p50"), figure("x.mean")) == (expected, 2)


def test_a_long_series_has_its_true_percentiles(figures):
    figure = figures(**said(x=map(float, range(20_001))))
    assert (figure("x.p50"), figure("x.p99")) == (10_000, 19_800)


def test_a_series_that_was_cut_has_only_its_last_value(figures):
    record = said(x=map(float, range(10_000)))
    assert figures(**record, cut_series=[])("x.p50") == 4999.5
    for figure in (figures(**record), figures(**record, cut_series=["x"])):
        assert figure("x") == 9999
        assert "reached the limit" in figure("x.p50")


def test_the_longest_series_are_cut_to_keep_a_record_readable():
    assert MAX_VALUES == trials.MOST_VALUES
    lengths = {"full": trials.MOST_VALUES, "a": 900_000, "b": 800_000, "c": 700_000}
    reported = {name: [0.0] * (length - 1) + [1.0] for name, length in lengths.items()}
    copied = {name: list(values) for name, values in reported.items()}
    record = trials.trial_record(
        trials.unmeasured("ok", None)
        | {"reported": reported, "phases": [phase("p", 0, 1, **copied)]},
        **dict.fromkeys(("id", "case", "host", "workload", "task"), "x"),
        params={},
        repetition=1,
        attempt=1,
    )
    assert record["cut_series"] == ["full", "a"]
    found = {name: (len(values), values[-1]) for name, values in record["reported"].items()}
    assert found == {"full": (5001, 1), "a": (5001, 1), "b": (800_000, 1), "c": (700_000, 1)}


def test_a_count_gives_a_rate_beside_the_one_that_was_reported(figures):
    figure = figures(
        **said(tokens=[10.0, 30.0], tokens_per_second=[99.0]),
        phases=recurring("tokens", [10.0], [30.0]),
    )
    assert [figure("tokens_per_second", span, False) for span in ("", "p")] == [10, 20]
    assert [figure("energy_per_token_j", span, False) for span in ("", "p")] == [1, 0.5]
    assert figure("tokens_per_second") == 99


@pytest.mark.parametrize(
    ("records", "reason"),
    [
        (([0.0], [0.0]), "reported 0.0 samples"),
        (([1.0], [-3.0]), "reported -2.0 samples"),
        (([NAN], [3.0]), "reported nan"),
        (([3.0], [2.0, NAN]), "reported nan"),
        (([3.0], [2.0, "x", 1.0]), "the text 'x'"),
        (([3.0], [1e308, 1e308]), "more than a number can hold"),
        (([3.0], []), "ran 2 times, and reported samples in 1"),
    ],
)
def test_a_count_that_is_no_work_gives_no_rate(figures, records, reason):
    figure = figures(phases=recurring("samples", *records))
    assert reason in figure("samples_per_second", "p", False)
    assert reason in figure("energy_per_sample_j", "p", False)


def test_every_null_has_a_reason(figures):
    phases = [
        phase("p", 0, 1, {"cpu": 1}),
        phase("p", 1, 1) | {"missing": {"energy_j": "it leapt"}},
    ]
    figure = figures(phases=[*phases, phase("instant", 2, 0, samples=1)], **said(x=[1.0]))
    assert {figure(name, "p", False) for name in ("energy_j", "mean_power_w", "cost")} == {
        "it leapt"
    }
    assert "electricity" in figure("cost", "", False)
    assert "no time passed" in figure("samples_per_second", "instant", False)
    assert "no tokens" in figure("tokens_per_second", "", False)
    assert "did not occur" in figure("wall_s", "absent", False)
    assert "did not report" in figure("y")
    assert "no series" in figure("x.p50")


def measured(**reported):
    measurement = trials.unmeasured("ok", None)
    measurement["metrics"]["energy_j"] = 60.0
    return measurement | {"reported": reported}


@pytest.mark.parametrize(
    ("name", "reduction", "error"),
    [
        ("ms", None, None),
        ("ms", chosen("p95"), None),
        ("ms", chosen("max"), "ms (max) is 900, above its maximum of 15"),
        ("ms", chosen("max", 99), None),
        ("ms", chosen("max", 100), "ms has a limit, but no value: ms had only 100 values"),
        ("ms.p95", None, None),
        ("ms.p99", None, "ms.p99 is 18.9, above"),
    ],
)
def test_a_limit_judges_the_value_that_counts(name, reduction, error):
    measurement = measured(ms=LATENCIES)
    rules = {name: rule(most=15) | ({"reduction": reduction} if reduction else {})}
    apply_rules(measurement, rules)
    found = broken_limit(measurement, rules)
    assert found.startswith(error) if error else found is None


def test_the_record_divides_its_energy_by_the_reduced_count_and_explains_its_nulls():
    measurement = measured(samples=[10.0, 20.0], x=[1.0, None, 2.0])
    apply_rules(measurement, {"samples": rule("(.*)") | {"reduction": chosen("sum")}, "y": rule()})
    assert measurement["metrics"]["energy_per_sample_j"] == 2
    assert "NaN" in measurement["missing"]["x.p50"]
    assert "did not report" in measurement["missing"]["y"]


def test_a_stored_reason_keeps_its_code_in_what_is_derived_from_it(run):
    why = Reason("no_permission", "denied")
    run.trial("w", 1, **gaps({"energy_j": why, "loss": why}))
    stored = read_run(run.folder)
    for key in (Key("energy_j"), Key("mean_power_w"), Key("loss", reported=True)):
        assert missing_reason(stored.trials[0].record, stored, key) == why


def test_a_recurring_phase_sums_only_what_can_be_summed(run):
    phases = [phase("p", at, 1.0) for at in range(2)]
    for one in phases:
        one["metrics"] |= {"node_energy_j": 5.0, "inlet_c": 20.0}
    run.trial("w", 2, phases=phases)
    (row,) = rigbench.load(run.folder).trials
    assert (row["p/node_energy_j"], row["p/inlet_c"]) == (10, None)
