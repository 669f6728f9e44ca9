"""The matrix, case ids, needs, and the command line's choices."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.model.plan import needs_placeholder
from rigbench.spec.description import describe
from rigbench.spec.experiment import load
from rigbench.spec.matrix import case_id
from rigbench.store.layout import folder_name

STUDY = """
    vars: {steps: 100, flags: [a], sizes: &sizes {full: {batch: 8}}, copy: *sizes}
    workloads:
      - name: prepare
        task: other
        command: x
      - name: fit-net
        needs: prepare
        params: {size: small}
        matrix: {model: [a, b]}
        command: fit {{ vars.steps }} {{ vars.flags }} {{ vars.sizes.full.batch }} {{ size }}
      - name: predict
        task: infer
        needs: [fit-net]
        params: {size: small, model: b}
        matrix: {batch: [1, 32]}
        command: load {{ needs.fit-net }}/model
"""


def test_the_matrix_gives_every_combination_with_the_params(cases):
    found = cases("params: {model: m}\nmatrix: {batch: [1, 2], amp: [on, off], lr: 0.1}")
    assert [list(case["params"].values()) for case in found] == [
        ["m", batch, amp, 0.1] for batch in (1, 2) for amp in ("on", "off")
    ]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("matrix: {a: []}", "no case"),
        ("matrix: {a: }", "missing"),
        ("matrix: {a: [1e-3, 0.001]}", "'0.001' is there twice"),
        ("matrix: {a: [[1, 2]]}", "expected one value"),
        ("matrix:\n  a: 1, 2", "put brackets around a list"),
        ("matrix: {a: [1]}\nparams: {a: 1}", "in params and matrix"),
        ("matrix: [1, 2]", "expected a map"),
        ("params: {a: [1, 2]}", "under `matrix:`"),
        ("params: {host: a}", "cannot name a parameter"),
        ("matrix: {governor: [fast]}", "unknown value 'fast'"),
        ("governor: pe\nmatrix: {governor: [pe, po]}", "the parameter of this name sets it"),
    ],
)
def test_a_wrong_matrix_is_refused(refusal, one_workload, lines, words):
    assert words in refusal(one_workload(lines))


def test_an_axis_named_for_a_setting_sets_it(cases):
    found = cases("""
        params: {governor: po, gpu_clock: 900}
        matrix: {gpu_power_limit: [70%, 200, default]}
    """)
    assert [list(case["tuning"].values()) for case in found] == [
        ["powersave", limit, 900] for limit in ("70%", 200, None)
    ]
    (case,) = cases("matrix: {gpu_power_limit: 70}\ngpu_power_limit: '{{ gpu_power_limit }}%'")
    assert case["tuning"]["gpu_power_limit"] == "70%"
    found = cases("matrix: {task: [train, infer, translation]}")
    assert [case["task"] for case in found] == ["train", "infer", "train"]


def test_an_id_depends_on_workload_task_and_parameters_only(cases):
    (case,) = cases("name: fcn\nparams: {batch: 64, lr: 1e-3}")
    # Stored runs are matched by this text, so it may never change.
    assert case["case"] == "fcn-train-batch-64-lr-0.001-685ee2e2"
    again = cases("name: fcn\ncommand: b\nparams: {lr: 0.001}\nmatrix: {batch: [8, '64']}")
    assert again[1]["case"] == case["case"] != again[0]["case"]


def test_names_that_differ_only_in_case_get_different_folders(plan, refusal):
    spec = "workloads:\n- {name: Net, command: x}\n- {name: net, command: x, matrix: {m: [a, A]}}"
    assert len({case["case"].casefold() for case in plan(spec)["cases"]}) == 3
    assert "spec.yml:3: the workload on line 2 is named 'net' too" in refusal(
        spec.replace("Net", "net")
    )


NAMES = st.text("aA-=/. é中", min_size=1, max_size=4) | st.just("long" * 50)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.lists(st.tuples(NAMES, st.dictionaries(NAMES, NAMES, max_size=2)), max_size=8))
def test_ids_are_distinct_safe_file_names(workloads):
    ids = {case_id(name, "train", params) for name, params in workloads}
    assert len(ids) == len({json.dumps(each, sort_keys=True) for each in workloads})
    for each in ids:
        assert re.fullmatch(r"[a-z0-9_][a-z0-9_.-]{8,70}", each)
        assert folder_name(each) == each


def test_what_a_selected_case_needs_stays_in_the_plan_unselected(write):
    experiment = load(write(STUDY), task="inference")
    prepare, fit, *predictions = experiment.plan({}, "h")["cases"]
    assert fit["params"]["model"] == "b"
    assert fit["needs"] == {"prepare": prepare["case"]}
    assert (prepare["selected"], fit["selected"]) == (False, False)
    for case in predictions:
        assert (case["selected"], case["needs"]) == (True, {"fit-net": fit["case"]})
        assert case["processes"][0]["command"] == f"load '{needs_placeholder(fit['case'])}'/model"
    assert [case["case"] for case in experiment.cases] == [case["case"] for case in predictions]


def test_an_output_is_kept_for_a_workload_that_this_run_leaves_out(plan):
    found = plan(STUDY, only=["fit-net"])["cases"]
    assert [(case["workload"], case["keep_output"]) for case in found] == [
        ("prepare", True),
        ("fit-net", False),
        ("fit-net", True),
    ]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[fit-net]", "[fitnet]", "13: needs: no workload 'fitnet'; did you mean 'fit-net'?"),
        ("model: b}", "model: c}", "fit-net has no case with size=small, model=c"),
        (", model: b}", "}", "giving this workload the parameter model"),
        (
            "needs: prepare",
            "needs: fit-net",
            "a cycle, so none can run first: fit-net needs fit-net",
        ),
        ("task: other", "needs: predict\n        params: {batch: 1}", "a cycle"),
    ],
)
def test_a_need_that_cannot_be_met_is_refused(refusal, old, new, words):
    assert words in refusal(STUDY.replace(old, new))


def test_set_changes_variables_params_and_axes(write):
    overrides = {
        "steps": "1e3",
        "flags": "--x, --y",
        "sizes.full.batch": 16,
        "size": "very, big",
        "model": "c,d",
    }
    experiment = load(write(STUDY), overrides=overrides, repetitions="2")
    plan = experiment.plan({}, "h")
    assert plan["cases"][1]["processes"][0]["command"] == "fit 1e3 --x --y 16 'very, big'"
    assert [case["params"].get("model") for case in plan["cases"]] == [None, *"cdcdcd"]
    assert plan["repetitions"] == {"min": 2, "max": 2, "precision": None}
    assert experiment.resolved["vars"]["copy"] == {"full": {"batch": 8}}
    assert load(write(json.dumps(experiment.resolved))).cases == experiment.cases


def test_a_value_from_the_command_line_is_never_a_template(cases):
    (case,) = cases("env: {A: '{{ vars.a }}'}", "vars: {a: }", overrides={"a": "{{ 1 }}"})
    assert case["env"] == {"A": "{{ 1 }}"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"overrides": {"step": "1"}}, "axis 'step'; did you mean 'steps'?"),
        ({"overrides": {"steps": "0,5"}}, "--set steps: expected one number"),
        ({"overrides": {"sizes": "1"}}, "set one of its keys"),
        ({"overrides": {"batch": ""}}, "no case"),
        ({"repetitions": 0}, "--repetitions: expected a whole number"),
        ({"task": "trian"}, "did you mean 'train'?"),
        ({"only": ["predikt"]}, "did you mean 'predict'?"),
        ({"only": ["predict"], "task": "train"}, "has the task train, only infer"),
    ],
)
def test_a_wrong_option_is_refused(refusal, options, words):
    assert words in refusal(STUDY, **options)


def test_a_description_counts_the_trials_and_shows_each_case(plan):
    text = describe(plan(STUDY, task="infer", repetitions=3))
    assert text.startswith("spec: 2 cases x 3 repetitions = 6 trials, and 2 warm-up runs\n")
    assert "fit-net [train] size=small model=b  (only for the cases that need" in text
    assert (
        "predict [infer] size=small model=b batch=32\n  command    load '<output of fit-net>'/model"
    ) in text


def test_a_description_shows_what_changes_the_host(plan, one_workload):
    lines = """
        build: https://example.org/a.git#abc
        volumes: /d:/d
        governor: pe
        requires: {gpu_memory: 8GiB}
        cooldown: {pause: 5, below: 50}
    """
    text = describe(plan(one_workload(lines, "repetitions: {max: 9, precision: 2%}")))
    for expected in (
        "5 to 9 repetitions (until within 2%) = 5 to 9 trials",
        "git=https://example.org/a.git commit=abc",
        "/d:/d",
        "governor=performance",
        "gpu_memory=8GiB",
        "5 s, then until below 50 C, 600 s at most",
    ):
        assert expected in text
