"""Logs that hold two formats, lack a heading or name their loss freely; and what figures mean."""

import json
from random import Random

import pytest

from rigbench.analysis.quantities import quantity
from rigbench.logs.formats._losses import training_loss
from rigbench.logs.parsing import UnknownFormat
from rigbench.model.metrics import PER_COUNT
from rigbench.store.values import Key
from tests.support import log_writers_large
from tests.support.log_parsing import about, joined, read
from tests.support.log_writers import WRITERS


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        *(("mlperf", inner) for inner in ("transformers", "dllogger", "megatron", "nccl-tests")),
        *(("dllogger", inner) for inner in ("keras", "lightning")),
        ("megatron", "lightning"),
        ("perf-stat", "nanogpt"),
    ],
)
def test_a_format_gives_way_to_one_that_a_script_prints_around_it(outer, inner):
    (lines, expected), (inside, its_own) = (WRITERS[n](Random(0), 3) for n in (outer, inner))
    for mixed in (lines + inside, inside + lines):
        log = read(joined(mixed))
        assert (log.format, log.metrics) == (outer, about(expected))
        assert inner in log.missing["other_format"].text
        assert read(joined(mixed), inner)[1:] == (about(its_own), {})


@pytest.mark.parametrize("early", [0, 3])
def test_no_record_is_missed_among_the_lines_of_a_long_log(early):
    records, expected = WRITERS["mlperf"](Random(0), 60)
    steps = joined(WRITERS["transformers"](Random(0), 9000)[0])
    log = read(joined(records[:early]) + steps + joined(records[early:]) + steps)
    assert (log.format, log.metrics) == ("mlperf", about(expected))


def test_records_without_figures_do_not_hide_the_other_format():
    lines, expected = WRITERS["transformers"](Random(0), 3)
    log = read(joined([':::MLLOG {"time_ms": 1, "key": "seed", "value": 7}', *lines]))
    assert log == ("transformers", about(expected), {})


def test_two_programs_in_one_log_stay_ambiguous():
    lines = [line for name in ("nanogpt", "llama-bench") for line in WRITERS[name](Random(0), 2)[0]]
    with pytest.raises(UnknownFormat, match="could be llama-bench or nanogpt"):
        read(joined(lines))


FIT = "600/600 - 30s - loss: 2.5000 - accuracy: 0.1303\n"
EVALUATE = "100/100 - 1s - loss: 7.0000 - accuracy: 0.6128\n"


@pytest.mark.parametrize(
    "log",
    [
        FIT + EVALUATE,
        EVALUATE + FIT,
        "Train on 600 samples\n" + FIT,
        "Epoch 00001: saving model to x\n" + FIT + "900/900 - 9s - loss: 7.0000\n",
        "600/600 [=====] - 30s 50ms/step - loss: 2.5000 - lr: 0.0010\n",
        "600/600 ━━━ 0s 50ms/step - loss: 9.0000\r600/600 ━━━ 30s 50ms/step - loss: 2.5000\n"
        "10/10 ━━━ 0s 9ms/step - loss: 7.0000\n",
    ],
)
def test_keras_fits_one_epoch_without_a_heading(log):
    assert read(log) == ("keras", {"epochs": 1, "final_loss": 2.5, "elapsed_s": 30}, {})


@pytest.mark.parametrize("log", [FIT, "600/600 - 6s - loss: 2.5000\n" + EVALUATE])
def test_keras_lines_that_may_be_evaluations_are_read_only_when_named(log):
    with pytest.raises(UnknownFormat, match="could be keras"):
        read(log)
    assert read(log, "keras").metrics["final_loss"] == 2.5


@pytest.mark.parametrize(
    "names",
    [
        ["reduced_train_loss", "val_loss", "loss_scale"],
        ["train/loss", "loss", "eval/loss"],
        ["trainLoss", "best_loss"],
        ["total_loss", "mel_loss", "train_gate_loss"],
        ["ce_loss", "aux_loss", "glossary"],
        ["train_loss_step", "train_loss_epoch"],
    ],
)
def test_the_training_loss_is_known_by_its_words(names):
    assert training_loss({name: names.index(name) for name in reversed(names)}) == 0


def records(*steps):
    lines = ({"elapsedtime": "1.0", "step": 1, "data": data} for data in steps)
    return joined("DLLL " + json.dumps(line) for line in lines)


def test_dllogger_with_a_models_own_names_for_its_loss():
    def loss(*steps):
        log = read(records(*steps))
        return log.metrics.get("final_loss") or log.missing["final_loss"].text

    assert loss({"train/loss": 9.0}, {"train/loss": 2.5}, {"val/loss": 7.0}) == 2.5
    assert loss({"loss": 2.5}, {"reduced_train_loss": 7.0}) == 2.5
    assert "no total: mel_loss, gate_loss" in loss({"mel_loss": 1.0}, {"gate_loss": 2.0})


def test_nemo_gives_its_rate_by_the_time_of_a_step():
    start = records({"cfg/global_batch_size": 2048}).replace('"step": 1', '"step": "PARAMETER"')
    log = read(start + records({"train_step_timing in s": 32.0}))
    assert log[1:] == ({"samples_per_second": 64, "seconds_per_batch": 32, "elapsed_s": 1}, {})


@pytest.mark.parametrize(
    ("log", "name", "value"),
    [
        ("***** train metrics *****\n  train_runtime =  62.33\n", "elapsed_s", 62.33),
        ("{'loss': np.float64(2.5), 'learning_rate': 1e-05, 'epoch': 1}\n", "final_loss", 2.5),
        (
            "{'loss': tensor(2.5, device='cuda:0'), 'learning_rate': 0, 'epoch': 1}\n",
            "final_loss",
            2.5,
        ),
        (':::MLLOG {"key": "global_batch_size", "value": 4.096e+03}\n', "batch_size", 4096),
    ],
)
def test_other_versions_forms_of_a_number(log, name, value):
    assert read(log).metrics[name] == value


HIGHER = ("per_second", "tflops", "mfu", "top1", "top5", "bandwidth", "valid")
LOWER = ("seconds_per", "elapsed", "loss", "latency", "ttft", "tpot", "itl", "wrong", "failed")


@pytest.mark.parametrize("format_id", log_writers_large.WRITERS)
def test_each_figure_has_its_direction_and_none_is_a_count_of_the_work(format_id):
    names = [*WRITERS[format_id](Random(0), 1)[1], "failed_requests", "itl_p99_s"]
    assert not set(names) & set(PER_COUNT)
    for name in names:
        ways = {"higher": HIGHER, "lower": LOWER}
        better = next((way for way in ways if any(word in name for word in ways[way])), None)
        assert quantity(Key(name, reported=True)).better == better, name
