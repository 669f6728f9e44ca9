"""The other spellings and the traps of each training format."""

import json

import pytest

from rigbench.errors import InputError
from rigbench.logs.parsing import UnknownFormat
from rigbench.model.reason import Reason
from tests.support.log_parsing import about, joined, read


def caffe_log(*stamps, settings=()):
    lines = [f"I0101 00:00:00.000000 1 solver.cpp:48] {line}" for line in settings]
    for step, stamp in enumerate(stamps, 1):
        lines.append(f"I{stamp}.000000 1 solver.cpp:486] Iteration {step * 10}, lr = 0.01")
    return joined(lines)


@pytest.mark.parametrize(
    ("stamps", "seconds"),
    [
        (["0823 23:59:59", "0824 00:00:01"], 2),
        (["1231 23:59:59", "0101 00:00:01"], 2),
        (["0130 12:00:00", "0202 12:00:05"], 3 * 86_400 + 5),
        (["0228 23:59:59", "0301 00:00:01"], 2),
        (["0228 23:00:00", "0229 12:00:00", "0301 01:00:00"], 26 * 3600),
        (["20240228 23:59:59", "20240301 00:00:01"], 86_402),
    ],
)
def test_caffe_counts_days(stamps, seconds):
    iterations = 10 * (len(stamps) - 1)
    assert read(caffe_log(*stamps)).metrics == about({"seconds_per_batch": seconds / iterations})


@pytest.mark.parametrize(
    ("settings", "samples"),
    [
        (["Using GPUs 0, 1", "batch_size: 64"], 128),
        (["iter_size: 4", "batch_size: 64"], 256),
        (["Creating test net (#0)", "batch_size: 64"], None),
    ],
)
def test_caffe_counts_the_samples_of_every_gpu_and_accumulation_step(settings, samples):
    log = read(caffe_log("0101 00:00:00", "0101 00:00:10", settings=settings))
    assert log.metrics.get("samples_per_second") == samples


def test_caffe_reads_the_last_of_two_runs_and_stops_before_max_iter():
    start = ["Initializing solver from parameters", "max_iter: 30"]
    first = caffe_log("0101 01:00:00", "0101 02:00:00", settings=start)
    second = caffe_log("0101 03:00:00", "0101 03:00:05", "0101 09:00:00", settings=start)
    assert read(first + second).metrics == {"seconds_per_batch": 0.5}


def test_caffe_says_why_a_short_run_has_no_speed():
    log = read(caffe_log("0101 00:00:00", settings=["batch_size: 8"]))
    assert log.metrics == {"batch_size": 8}
    assert "two `lr =` lines" in log.missing["seconds_per_batch"].text
    assert log.missing["seconds_per_batch"].code == "incomplete_log"


def test_cntk_takes_the_sizes_of_the_training_action_and_of_the_epoch():
    log = """
train = [
    SGD = [
        epochSize = 0
        minibatchSize = 25*2:100:50
    ]
]
write = [ minibatchSize = 1 ]
Finished Epoch[ 3 of 9]: [Training] ce = 0.5 * 1000; totalSamplesSeen = 3000; epochTime=4s
Finished Epoch[ 3 of 9]: [Validate] ce = 0.9 * 200
"""
    speed = {"seconds_per_batch": 0.4, "samples_per_second": 250}
    assert read(log).metrics == {**speed, "batch_size": 100, "epochs": 3, "final_loss": 0.5}


@pytest.mark.parametrize(
    "line",
    [
        "Finished Epoch[ 2 of 2]: [Training Set] TrainLossPerSample = 1.5; EpochTime=2.5",
        "Finished Epoch[2 of 2]: [Training] loss = 1.5 * 500, e = 4% * 500 2.5s (200 samples/s);",
    ],
)
def test_cntk_of_2015_and_of_python(line):
    metrics = read(f"epochSize=500\nminibatchSize=100\n{line}\n").metrics
    assert (metrics["seconds_per_batch"], metrics["final_loss"]) == (0.5, 1.5)


AVERAGES = (
    "Avg elasped time per mini-batch (sec/mini-batch): {}\n"
    "Avg samples per second (samples/sec): {}\n"
)


@pytest.mark.parametrize(
    ("seconds", "rate"),
    [("0.25", "32768"), ("0.25", "32,768"), ("0,25", "32.768"), ("0,25", "32768,000000")],
)
def test_tensorflow_averages_in_any_locale(seconds, rate):
    log = read("I tensorflow/core/x.cc:1] hello\n" + AVERAGES.format(seconds, rate))
    assert log[:2] == ("tensorflow", {"seconds_per_batch": 0.25, "samples_per_second": 32768})


def test_averages_alone_could_be_from_either_tool():
    with pytest.raises(UnknownFormat, match="could be tensorflow or torch7"):
        read(AVERAGES.format(0.25, 4))
    assert read(AVERAGES.format(0.25, 4), "torch7").metrics["seconds_per_batch"] == 0.25


@pytest.mark.parametrize(
    ("format_id", "log"),
    [
        ("tensorflow", "Time for 100 iterations 12.5 seconds. 0.12500 seconds for one mini batch"),
        (
            "tensorflow",
            "Forward across 100 steps, 0.020 +/- 0.001 sec / batch\n"
            "Forward-backward across 100 steps, 0.125 +/- 0.008 sec / batch",
        ),
        ("torch7", "Time elapsed for 100 iters: 12.5 seconds\t"),
    ],
)
def test_a_total_gives_the_time_of_one_batch(format_id, log):
    assert read(log)[:2] == (format_id, {"seconds_per_batch": 0.125})


def test_gnmt_uses_a_checkpoint_line_only_where_no_epoch_line_exists():
    checkpoint = "eval time for ckpt: 1.57 mins (1.50 sent/sec, 2.50 tokens/sec)\n"
    epoch = "eval time for epoch 1: 1.57 mins (3.50 sent/sec, 4.50 tokens/sec)\n"
    assert read(checkpoint).metrics == {
        "eval_sentences_per_sec": [1.5],
        "eval_tokens_per_sec": [2.5],
    }
    assert read(epoch + checkpoint).metrics["eval_tokens_per_sec"] == [4.5]


def test_what_every_rank_prints_counts_once():
    def ranks(*lines):
        return joined(f"[1,{rank}]<stdout>:{line}" for line in lines for rank in range(4))

    assert read(ranks("bleu is 1.50", "bleu is 2.50")).metrics == {"bleu": [1.5, 2.5]}
    keras = ranks("Epoch 1/2", "5/5 - 3s - loss: 2.0000", "Epoch 2/2", "5/5 - 4s - loss: 1.0000")
    assert read(keras).metrics == {"epochs": 2, "final_loss": 1, "elapsed_s": 7}
    mlperf = ranks(*(f':::MLLOG {{"key": "epoch_stop", "epoch_num": {n}}}' for n in (0, 1)))
    assert read(mlperf).metrics == {"epochs": 2}


@pytest.mark.parametrize("step", ["", "()", "[]", "Summary:"])
def test_dllogger_knows_a_summary_by_its_step(step):
    log = f"""
DLL 2021-06-29 10:17:19.971158 - PARAMETER C : ["N(eval_batch_size=8, train_batch_size=32)"]
DLL 2021-06-29 10:18:00.000000 - (1, 2) step_loss : 9.5  training_sequences_per_second : 1.5
DLL 2021-06-29 10:19:53.528430 - {step} training_sequences_per_second : 390.5 None final_loss : 5.5
"""
    assert read(log).metrics == {"samples_per_second": 390.5, "batch_size": 32, "final_loss": 5.5}


def dllogger_json(*records):
    return joined("DLLL " + json.dumps({"elapsedtime": "2.5e+01", **r}) for r in records)


def test_dllogger_json_finished_and_not():
    start = [
        {"type": "METADATA", "metric": "train_loss", "metadata": {"name": "loss"}},
        {"type": "LOG", "step": "PARAMETER", "data": {"batch_size": 16}},
        {"type": "LOG", "step": [1, 2], "data": {"train_loss": 3.5, "val.total_ips": 1.0}},
        {"type": "LOG", "step": [1], "data": {"val_loss": 8.0}},
    ]
    known = {"batch_size": 16, "final_loss": 3.5, "elapsed_s": 25}
    assert read(dllogger_json(*start))[1:] == (
        known,
        {"samples_per_second": Reason("incomplete_log", "the run has no closing summary")},
    )
    # Tokens for some models and samples for others, so it keeps its name.
    end = {"type": "LOG", "step": [], "data": {"train_throughput": 7.0, "val.total_ips": 2.0}}
    assert read(dllogger_json(*start, end)).metrics == {**known, "train_throughput": 7}
    assert read(dllogger_json(end)).metrics["samples_per_second"] == 2


def test_mlperf_times_the_last_run_only():
    def log(*events):
        return joined(f':::MLLOG {{"time_ms": {time}, "key": "{key}"}}' for key, time in events)

    crashed, whole = [("run_start", 1000)], [("run_start", 5000), ("run_stop", 7500)]
    assert read(log(*crashed, *whole)).metrics == {"elapsed_s": 2.5}
    with pytest.raises(InputError, match="no run_stop"):
        read(log(*whole, ("run_start", 9000)))


@pytest.mark.parametrize(
    "line", [':::MLL {} {}: {{"value": null}}', ":::MLPv0.5.0 resnet {} (main.py:12) {}"]
)
def test_mlperf_before_version_0_7(line):
    log = joined(
        [line.format("1556733699.25", "run_start"), line.format("1556733799.75", "run_stop")]
    )
    assert read(log).metrics == {"elapsed_s": 100.5}


def test_tf_cnn_benchmarks_unfinished_after_a_finished_run():
    run = "Batch size:  {} global\n10\timages/sec: 9.5 +/- 0.0 (jitter = 0.0)\t7.500 1599415419\n"
    log = read(run.format(8) + "total images/sec: 9.50\n" + run.format(16))
    assert log.metrics == {"batch_size": 16, "final_loss": 7.5}
    assert list(log.missing) == ["samples_per_second"]


def test_transformers_table_of_a_run_longer_than_a_day():
    log = """***** train metrics *****
  epoch                    =                1.5
  train_loss               =             0.7904
  train_runtime            = 1 day, 1:00:04.50
  train_samples_per_second =              7.383
***** eval metrics *****
  epoch                    =                9.0
"""
    assert read(log).metrics == {"samples_per_second": 7.383, "elapsed_s": 90_004.5, "epochs": 1.5}


def test_transformers_does_not_credit_a_later_run_with_an_earlier_summary():
    log = read(
        "{'train_runtime': 5.0, 'train_samples_per_second': 2.0, 'epoch': 3.0}\n"
        "{'loss': nan, 'learning_rate': 1e-05, 'epoch': 0.25}\n"
    )
    assert log.metrics == {"epochs": 0.25}
    assert "NaN" in log.missing["final_loss"].text
    assert log.missing["final_loss"].code == "bad_value"


@pytest.mark.parametrize(
    "closing",
    [
        "60/60 [==============================] - 4s - loss: 1.5000e-04 - acc: 0.9",
        "4s - loss: 1.5000e-04 - val_loss: 0.9000",
        " - 4s - loss: 1.5000e-04",
        "60/60 - 4s - loss: 1.5000e-04 - head_loss: 9.0000 - 4s/epoch - 67ms/step",
        "60/60 - 4s - 67ms/step - accuracy: 0.9000 - head_loss: 9.0000 - loss: 1.5000e-04",
        "60/60 ━━━━━ 4s 67ms/step - loss: 1.5000e-04",
        "60/60 ━━━━━ 0s 1ms/step - loss: 9.0000\b\b\b\r60/60 ━━━━━ 4s 67ms/step - loss: 1.5000e-04",
    ],
)
def test_keras_of_each_version_and_verbosity(closing):
    unfinished = (
        "Epoch 4/4\n59/60 ━━━━━ 1s 67ms/step - loss: 9.0\r60/60 ━━━━━ 0s 67ms/step - loss: 9.0\n"
    )
    log = "".join(f"Epoch {n}/4\n{closing}\n" for n in (1, 2, 3)) + unfinished
    assert read(log).metrics == {"epochs": 3, "final_loss": 1.5e-4, "elapsed_s": 12}


def test_keras_with_one_epoch_prints_no_heading():
    log = "9/9 [====] - 3s 1ms/step - loss: 0.5000 - val_loss: 0.9\n2/2 [====] - 1s - loss: 0.7\n"
    assert read(log).metrics == {"epochs": 1, "final_loss": 0.5, "elapsed_s": 3}


@pytest.mark.parametrize("loss", ["1.#QNAN000", "-1.#IND", "1.#INF"])
def test_the_nan_of_old_windows_programs_is_not_one(loss):
    log = read(f"Finished Epoch[ 1 of 2]: [Training] ce = {loss} * 100; epochTime=2s\n")
    assert log.metrics == {"samples_per_second": 50, "epochs": 1}
    assert "NaN" in log.missing["final_loss"].text
    assert log.missing["final_loss"].code == "bad_value"


@pytest.mark.parametrize(
    ("log", "name", "value"),
    [
        ("total images/sec: 1 234,56\n", "samples_per_second", 1234.56),
        ("bleu is 24,31\nExperiment took 1.193 min\n", "duration", 1193),
        ("Epoch 1/1\n5/5 - 1,203s - loss: 1.0\n", "elapsed_s", 1203),
        (
            "eval time for ckpt: 1,57 mins (78,48 sent/sec, 4 283,88 tokens/sec)\n",
            "eval_tokens_per_sec",
            [4283.88],
        ),
        (
            "I1026 00:00:01.0 1 solver.cpp:1] Iteration 1,000, lr = 1\n"
            "I1026 00:00:11.0 1 solver.cpp:1] Iteration 2,000, lr = 1\n",
            "seconds_per_batch",
            0.01,
        ),
    ],
)
def test_grouped_thousands(log, name, value):
    assert read(log).metrics[name] == value


def test_a_last_number_that_may_be_cut_off_is_not_left_out_in_silence():
    log = read("bleu is 1.25\nbleu is 24.3")
    assert log.metrics == {"bleu": [1.25]}
    assert "add a newline" in log.missing["last_line"].text
    assert log.missing["last_line"].code == "incomplete_log"
    with pytest.raises(InputError, match="add a newline"):
        read("total images/sec: 1 23")


def test_dllogger_does_not_credit_a_later_run_with_an_earlier_summary():
    records = [
        "PARAMETER train_batch_size : 8",
        "Summary: train.total_ips : 390.5 img/s train.loss : 1.0",
        "PARAMETER batch_size : 64",
        "Epoch: 0 Iteration: 1 train.loss : 9.5",
    ]
    log = read(joined(f"DLL 2021-06-29 10:17:19.971158 - {record}" for record in records))
    assert log.metrics == {"batch_size": 64, "final_loss": 9.5}


def test_keras_does_not_end_an_epoch_at_an_evaluation_inside_it():
    start = "Epoch 1/1\n\r2/5 [=>...] - ETA: 1s - loss: 0.9\n3/3 [====] - 1s - loss: 7.0\n"
    log = read(start + "5/5 [=====] - 3s - loss: 0.5\n")
    assert log.metrics == {"epochs": 1, "final_loss": 0.5, "elapsed_s": 3}


def test_mlperf_gives_no_negative_time():
    event = ':::MLLOG {{"time_ms": {}, "key": "run_{}"}}\n'
    with pytest.raises(InputError, match="earlier than"):
        read(event.format(5000, "start") + event.format(1000, "stop"))
