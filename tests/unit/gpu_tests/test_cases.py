import re

from rigbench.spec.studies import shipped_studies
from tests.gpu import cases
from tests.gpu.random_model import SHAPES
from tests.gpu.studies import in_turns, shortened


def test_the_stored_cases_are_those_of_the_studies():
    assert cases.stored() == cases.planned("full"), "run: python -m tests.gpu.cases"


def test_each_study_that_names_pytorch_is_there_before_any_has_a_second_turn():
    named = {name for name, path in shipped_studies().items() if "torch" in path.read_text()}
    assert {case["study"] for case in in_turns(cases.stored())[: len(named)]} == named


def test_each_case_is_cut_short_on_a_gpu_with_no_download():
    for case in (case for case in cases.stored() if "skip" not in case):
        command = shortened(case["command"])
        lengths = re.findall(r"--[\w-]*(?:steps|seconds|target) (\S+)", command)
        assert lengths and max(map(float, lengths)) <= 20, command
        assert "--device gpu" in command
        assert case["model"] in (None, *SHAPES)


def test_only_the_length_is_changed():
    full = "a --batch 8192 --new-tokens 256 --steps 1000 --warmup-steps 10 --device auto"
    assert (
        shortened(full)
        == "a --batch 8192 --new-tokens 256 --steps 20 --warmup-steps 2 --device gpu"
    )
