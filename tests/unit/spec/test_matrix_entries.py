"""A matrix's `exclude` and `include`."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.spec.experiment import load
from rigbench.spec.matrix_entries import MatrixEntries
from rigbench.spec.nodes import Place, from_data


@pytest.fixture
def params(cases):
    return lambda lines, **options: [case["params"] for case in cases(lines, **options)]


def test_exclude_drops_the_combinations_that_agree_with_an_entry(params):
    found = params("""
        matrix:
          rev: [v1, main]
          batch: [16, 64]
          lr: [1e-3, 0.1]
          exclude: [{rev: v1, batch: "64"}, {lr: 0.001}, {rev: commented-out}]
    """)
    assert [tuple(each.values()) for each in found] == [
        ("v1", 16, 0.1),
        ("main", 16, 0.1),
        ("main", 64, 0.1),
    ]


def test_include_extends_the_combinations_that_it_fits_and_else_adds_one(params):
    found = params("""
        params: {model: m}
        matrix:
          gpu: [a, h]
          batch: [1, 2]
          exclude: [{gpu: a, batch: 2}]
          include:
            - {dtype: fp16}
            - {gpu: h, dtype: bf16}
            - {gpu: b}
            - {gpu: b, batch: 8}
            - {gpu: a, batch: 2, model: small}
    """)
    assert found == [
        {"model": "m", "gpu": "a", "batch": 1, "dtype": "fp16"},
        {"model": "m", "gpu": "h", "batch": 1, "dtype": "bf16"},
        {"model": "m", "gpu": "h", "batch": 2, "dtype": "bf16"},
        {"model": "m", "gpu": "b"},
        {"model": "m", "gpu": "b", "batch": 8},
        {"model": "small", "gpu": "a", "batch": 2},
    ]


def test_with_no_axis_each_entry_is_a_case(params):
    lines = "params: {model: m}\nmatrix: {Include: [{batch: 1}, {batch: 2}]}"
    assert params(lines) == [{"model": "m", "batch": 1}, {"model": "m", "batch": 2}]
    assert len(params(lines, overrides={"model": ["a", "b"]})) == 4


def test_with_plain_values_they_are_axes(params):
    assert params("matrix: {exclude: [a, b], include: c}") == [
        {"exclude": "a", "include": "c"},
        {"exclude": "b", "include": "c"},
    ]


def test_a_case_keeps_its_id_whether_an_axis_or_an_entry_gives_it(cases):
    by_axis = cases("matrix: {a: [1], b: [2, 3]}")
    by_entry = cases("matrix: {a: [1], b: [2], exclude: [], include: {b: 3, a: 1}}")
    assert [case["case"] for case in by_entry] == [case["case"] for case in by_axis]


def test_a_template_gives_a_default_to_what_only_some_cases_have(cases):
    found = cases("""
        matrix: {batch: [1, 2], include: [{batch: 2, steps: 4}]}
        command: run {{ steps | default(1) }}
    """)
    assert [case["command"] for case in found] == ["run 1", "run 4"]


def test_set_overrides_entries_too(params):
    lines = "matrix: {batch: [1, 2], include: [{batch: 2, steps: 4}, {batch: 9, steps: 8}]}"
    assert params(lines, overrides={"batch": "1,2"}) == [{"batch": 1}, {"batch": 2, "steps": 4}]
    assert [each.get("steps") for each in params(lines, overrides={"steps": "5"})] == [None, 5, 5]


def test_needs_finds_cases_whose_parameters_differ(plan):
    planned = plan("""
        workloads:
          - {name: fit, command: x, matrix: {size: [s], include: [{size: l, shards: 2}]}}
          - {name: use, command: x, needs: fit, matrix: {size: [l, s], shards: [2]}}
    """)
    small, large, *users = planned["cases"]
    assert [case["needs"]["fit"] for case in users] == [large["case"], small["case"]]


def test_the_resolved_spec_gives_the_same_cases(write, one_workload):
    lines = "matrix: {a: [1, 2], exclude: [{a: 1}], include: [{a: 3, b: x}]}"
    first = load(write(one_workload(lines)))
    assert load(write(json.dumps(first.resolved))).cases == first.cases


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ("{batch: [1], exclude: [{bach: 1}]}", "no axis 'bach'; did you mean 'batch'?"),
        ("{batch: [1], exclude: [{batch: 1}]}", "no case is left"),
        ("{batch: [1], exclude: [{}]}", "matrix.exclude: an entry is empty"),
        ("{batch: [1], exclude: [{batch: [1, 2]}]}", "matrix.exclude.batch: expected one value"),
        ("{batch: [1], include: [{batch: 2}, 3]}", "matrix.include: expected a map"),
        ("{batch: [1], include: [{batch: 2}, {batch: 2}]}", "the case batch=2 is there twice"),
        ("{batch: [1], include: [{host: a}]}", "'host' cannot name a parameter"),
    ],
)
def test_a_wrong_entry_is_refused_with_its_line(refusal, one_workload, matrix, message):
    said = refusal(one_workload(f"matrix: {matrix}"))
    assert said.startswith("spec.yml:2: ")
    assert message in said


ENTRIES = st.lists(st.dictionaries(st.sampled_from("abc"), st.integers(0, 2), min_size=1))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(exclude=ENTRIES, include=ENTRIES)
def test_the_index_gives_what_a_plain_search_does(exclude, include):
    axes = {"a": [0, 1], "b": [0, 1]}
    exclude = [entry for entry in exclude if "c" not in entry]

    def fits(entry, row):
        return all(row[name] == entry[name] for name in axes if name in entry)

    rows = [dict(zip(axes, values)) for values in itertools.product(*axes.values())]
    rows = [row for row in rows if not any(fits(entry, row) for entry in exclude)]
    added = [entry for entry in include if not any(fits(entry, row) for row in rows)]
    for entry, row in itertools.product(include, rows):
        row.update(entry if fits(entry, row) else {})

    def nodes(entries):
        return [from_data(entry, Place("test")).entries for entry in entries]

    entries = MatrixEntries(tuple(axes), nodes(exclude), nodes(include))
    found = entries.rows(
        {name: from_data(each, Place("test")).items for name, each in axes.items()}
    )
    assert [{name: int(node.text) for name, node in row.items()} for row in found] == rows + added


def test_entries_may_all_be_commented_out(cases):
    assert len(cases("matrix:\n  a: [1, 2]\n  exclude:\n  # - a: 1\n  include:")) == 2


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ("matrix: {a: [1, 2, 3], exclude: [{a: [1, 2]}]}", "write an entry for each combination"),
        ("matrix: {a: [1, 2]}\nexclude: [{a: 1}]", "put it under `matrix:`"),
        ("files: .\nexclude: [data]", "write `ignore:`"),
    ],
)
def test_a_misplaced_entry_is_told_its_place(refusal, one_workload, keys, fix):
    assert fix in refusal(one_workload(keys))
