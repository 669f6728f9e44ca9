"""What each shipped study would run. Nothing here needs a framework."""

import ast
import itertools
import re
import shlex
from pathlib import Path

import pytest

from rigbench.spec.experiment import load
from rigbench.spec.studies import find_spec

FOLDER = find_spec("smoke").parent
SIZED = ["frameworks", "scaling", "models", "llm", "time_to_accuracy", "power_sweep"]
SIZED += ["acceptance"]
GREEN_AI_MODELS = ["ncf", "gnmt", "transformer_xl", "resnet50", "ssd", "mask_rcnn"]
FRAMEWORKS, TASKS = ["pytorch", "tensorflow"], ["train", "infer"]


def plan(study, **overrides):
    return load(find_spec(study), overrides=overrides).plan({}, "host")


def option(case, name):
    words = shlex.split(case["processes"][0]["command"])
    return words[words.index(name) + 1]


def combinations(cases):
    return sorted((c["params"]["model"], c["params"]["framework"], c["task"]) for c in cases)


def test_these_are_all_the_studies():
    names = {path.stem for path in FOLDER.glob("*.yml")}
    assert names == {*SIZED, "serving", "green_ai", "default", "smoke"}


@pytest.mark.parametrize("study", [*SIZED, "serving", "default", "smoke"])
def test_a_study_ships_the_scripts_it_runs_and_all_that_they_import(study):
    for case in plan(study)["cases"]:
        shipped = {Path(upload["source"]) for upload in case["files"]}
        named = re.findall(
            r"workloads/\S+\.py", f"{case['setup']} {case['processes'][0]['command']}"
        )
        assert named and {FOLDER / name for name in named} <= shipped
        for script in itertools.chain(*(path.glob("*.py") for path in shipped), shipped):
            if script.is_dir():
                continue
            for node in ast.walk(ast.parse(script.read_text())):
                if isinstance(node, ast.ImportFrom):
                    assert set(FOLDER.glob(f"workloads/{node.module}.py")) <= shipped, script


@pytest.mark.parametrize("study", [*SIZED, "serving"])
def test_the_size_is_recorded_and_the_two_sizes_share_no_case(study):
    small, full = plan(study)["cases"], plan(study, size="full")["cases"]
    assert {case["params"]["size"] for case in small} == {"small"}
    assert {case["params"]["size"] for case in full} == {"full"}
    assert not {case["case"] for case in small} & {case["case"] for case in full}


@pytest.mark.parametrize("study", SIZED)
def test_the_full_size_insists_on_a_gpu(study):
    for case in plan(study, size="full")["cases"]:
        assert case["gpus"] == "all" or case["gpus"] >= 1
        assert option(case, "--device") == "gpu"


@pytest.mark.parametrize("study", SIZED)
def test_the_small_size_runs_without_a_gpu_and_counts_no_idle_one(study):
    cases = [case for case in plan(study)["cases"] if not case["requires"]["gpus"]]
    assert {(case["gpus"], option(case, "--device")) for case in cases} == {(0, "cpu")}


def test_the_default_needs_only_torch_and_smoke_needs_nothing():
    assert all(case["pip"] == ["torch==2.13.0"] for case in plan("default")["cases"])
    assert all(case["pip"] == [] for case in plan("smoke")["cases"])


@pytest.mark.parametrize("study", [*SIZED, "serving", "default", "smoke", "green_ai"])
def test_a_case_requires_python_3_10_only_if_it_installs_a_framework(study):
    for case in plan(study)["cases"]:
        assert case["requires"].get("python") == ("3.10" if case["pip"] else None)


def test_the_default_takes_few_steps_on_a_cpu_and_many_on_a_gpu():
    for case in plan("default")["cases"]:
        assert option(case, "--device") == "auto"
        assert int(option(case, "--steps")) == {"train": 8, "infer": 24}[case["task"]]
        assert int(option(case, "--gpu-steps")) >= 600


def test_the_default_takes_another_model():
    assert {option(case, "--model") for case in plan("default", model="fcn8")["cases"]} == {"fcn8"}


def test_frameworks_follows_the_published_protocol_at_full_size():
    batches = {"fcn5": 8192, "fcn8": 8192, "alexnet": 16, "resnet50": 16}
    batches |= {"lstm32": 128, "lstm64": 128}
    cases = plan("frameworks", size="full")["cases"]
    assert combinations(cases) == sorted(itertools.product(batches, FRAMEWORKS, TASKS))
    for case in cases:
        assert int(option(case, "--batch")) == batches[case["params"]["model"]]
        steps = {"train": "1000", "infer": "2000"}[case["task"]]
        assert (option(case, "--warmup-steps"), option(case, "--steps")) == ("10", steps)
    exact = plan("frameworks", size="full", **{"full.steps.train": 100})["cases"]
    assert {option(case, "--steps") for case in exact if case["task"] == "train"} == {"100"}


@pytest.mark.parametrize("size", ["small", "full"])
def test_both_frameworks_are_given_the_same_work(size):
    arguments = {framework: [] for framework in FRAMEWORKS}
    for case in plan("frameworks", size=size)["cases"]:
        arguments[case["params"]["framework"]].append(
            case["processes"][0]["command"].partition(".py")[2]
        )
    assert arguments["pytorch"] == arguments["tensorflow"]


def test_scaling_splits_one_batch_over_gpus_or_else_over_processes():
    cases = plan("scaling", size="full")["cases"]
    on_gpus = [case for case in cases if case["workload"] == "on-gpus"]
    assert [case["gpus"] for case in on_gpus] == [1, 2, 4] * 2
    for case in on_gpus:
        assert int(option(case, "--nproc-per-node")) == case["gpus"] == case["requires"]["gpus"]
        assert option(case, "--batch") == "8192"

    on_cpu = [case for case in plan("scaling")["cases"] if case["workload"] == "on-cpu"]
    assert [option(case, "--nproc-per-node") for case in on_cpu] == ["1", "2"] * 2
    assert {case["requires"]["max_gpus"] for case in on_cpu} == {0}
    assert {case["processes"][0]["env"]["OMP_NUM_THREADS"] for case in on_cpu} == {"1"}


def test_scaling_keeps_the_ids_of_its_released_cases():
    digests = {
        "small": "3be60ad4f06557 ce52bf4eab9821 0da3aff969daac 94d5e1eecc00fe 1f8762f0b29e02 "
        "62f7d591abd596 dc4db0f4506709 e1905665c49aa8 7bf19e853ce78e 90d529a32ab3d5",
        "full": "f1e95f3d0eb232 eae92060f9c5fb 29cd2417c5d04f 71354fe960ae55 3eedf22f3bb188 "
        "638bb0acebbe2b 2557129e01f93e 405b236accbdce 535d69571e5a08 a49cc19efc5d2e",
    }
    for size, released in digests.items():
        cases = (case for case in plan("scaling", size=size)["cases"] if "nodes" not in case)
        assert [case["case"].rpartition("-")[2] for case in cases] == released.split()


def test_scaling_splits_the_same_batch_over_nodes_with_static_ranks():
    cases = [case for case in plan("scaling", node_gpus=4)["cases"] if "nodes" in case]
    assert [(case["nodes"], case["gpus"], option(case, "--nproc-per-node")) for case in cases] == [
        *((nodes, 4, "4") for nodes in (1, 2, 4)),
        *((nodes, 0, "1") for nodes in (1, 2, 4)),
    ]
    assert [option(case, "--batch") for case in cases] == ["2048"] * 3 + ["512"] * 3
    for case in cases:
        assert option(case, "--node-rank") == "$RIGBENCH_NODE_RANK"
        assert "GLOO_SOCKET_IFNAME" not in case["processes"][0]["env"]


def test_models_has_the_six_kinds_and_no_container():
    cases = plan("models")["cases"]
    assert combinations(cases) == sorted(itertools.product(GREEN_AI_MODELS, ["pytorch"], TASKS))
    assert not any(case["processes"][0]["container"] or case["setup"] for case in cases)


def test_llm_downloads_the_chosen_model_before_the_trials():
    for case in plan("llm", model="openai-community/gpt2")["cases"]:
        assert case["params"]["model"] == option(case, "--model") == "openai-community/gpt2"
        assert case["setup"].endswith(" openai-community/gpt2")


def test_serving_is_transformers_on_a_cpu_at_the_small_size():
    for case in plan("serving")["cases"]:
        (server,) = case["processes"]
        assert (case["gpus"], server["container"]) == (0, None)
        assert {"transformers", "serve", "--device=cpu"} <= set(server["command"])
        assert any(pin.startswith("transformers[serving]==") for pin in case["pip"])


def test_serving_is_vllm_on_gpus_at_the_full_size():
    for case in plan("serving", size="full", **{"full.gpus": 2})["cases"]:
        (server,) = case["processes"]
        assert server["container"]["image"].startswith("vllm/vllm-openai:v")
        # The image's entrypoint would take a shell or a script for a model.
        assert server["command"][0] == case["params"]["model"]
        assert not case["setup"] and not case["pip"]
        assert case["gpus"] == 2 and "--tensor-parallel-size=2" in server["command"]


@pytest.mark.parametrize("size", ["small", "full"])
def test_serving_takes_the_model_and_the_load(size):
    changes = {"model": "org/other", "users": "2,32", f"{size}.duration": "5s"}
    changes |= {f"{size}.output_tokens": 7, f"{size}.slo.ttft": "1s"}
    cases = plan("serving", size=size, **changes)["cases"]
    assert [case["load"]["concurrency"] for case in cases] == [2, 32]
    assert cases[0]["processes"] == cases[1]["processes"]  # So they share a launch.
    for case in cases:
        load, command = case["load"], case["processes"][0]["command"]
        assert load["model"] == "org/other" and "org/other" in command
        assert "--host=127.0.0.1" in command
        assert (load["duration_s"], load["output_tokens"], load["rate"]) == (5, 7, None)
        assert load["slo"]["ttft"] == 1 and load["slo"]["tpot"] > 0


def test_serving_takes_a_rate_in_place_of_waiting_users():
    loads = [case["load"] for case in plan("serving", rate_per_user="0.25")["cases"]]
    assert [(load["concurrency"], load["rate"]) for load in loads] == [
        (None, rate) for rate in (0.25, 1, 4)
    ]


def test_serving_shows_vllm_a_model_that_is_a_folder_on_the_host():
    for case in plan("serving", size="full", model="/data/llama")["cases"]:
        assert "/data/llama:/data/llama:ro" in case["processes"][0]["container"]["volumes"]


def test_power_sweep_changes_one_setting_at_a_time():
    tunings = [case["tuning"] for case in plan("power_sweep")["cases"]]
    assert [(tuning["gpu_power_limit"], tuning["governor"]) for tuning in tunings] == [
        *((f"{share}%", None) for share in (100, 90, 80, 70, 60, 50, 40)),
        (None, "performance"),
        (None, "powersave"),
    ]


def test_acceptance_checks_every_gpu_in_every_test_and_hides_none_in_a_warm_up():
    cases = plan("acceptance", size="full")["cases"]
    tests = ["matmul", "memory", "transfer", "all-reduce", "sustained"]
    assert [option(case, "--test") for case in cases] == tests
    for case in cases:
        assert (case["gpus"], case["warmup"]) == ("all", 0)
        assert case["metrics"]["wrong_values"]["max"] == 0
        assert case["timeout_s"] > 2 * float(option(case, "--seconds"))
    assert [case["requires"]["gpus"] for case in cases] == [0, 0, 0, 2, 0]


def test_green_ai_follows_the_published_protocol():
    green_ai = plan("green_ai")
    cases = green_ai["cases"]
    assert combinations(cases) == sorted(itertools.product(GREEN_AI_MODELS, FRAMEWORKS, TASKS))
    assert green_ai["repetitions"] == {"min": 10, "max": 10, "precision": None}
    for case in cases:
        assert (case["warmup"], case["cooldown"]["seconds"], case["gpus"]) == (0, 60, 1)
        assert case["tuning"]["governor"] == "performance"
        assert case["requires"]["gpu_memory_bytes"] == 8 * 2**30
        build = case["processes"][0]["container"]["build"]
        assert build["commit"] == "729963dd47e7c8bd462ad10bfac7a7b0b604e6dd"
        assert build["subfolder"].lower().startswith(case["params"]["framework"])
        assert case["parser"] in ("dllogger", "gnmt") or case["metrics"]
        if case["params"]["framework"] == "tensorflow":
            assert "is_gpu_available" in case["before"]


def test_green_ai_infers_from_its_own_models_training():
    cases = plan("green_ai")["cases"]
    needing = [case for case in cases if case["needs"]]
    assert len(needing) == 8
    for case in needing:
        assert list(case["needs"]) == [case["workload"].replace("-infer", "-train")]


def test_every_green_ai_data_folder_is_a_variable():
    variables = load(find_spec("green_ai")).resolved["vars"]
    moved = {name: f"/moved/{name}" for name, value in variables.items() if value[0] == "/"}
    cases = plan("green_ai", **moved)["cases"]
    sources = {
        volume.split(":")[0]
        for case in cases
        for volume in case["processes"][0]["container"]["volumes"]
    }
    assert sources == set(moved.values())
