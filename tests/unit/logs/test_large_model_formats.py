"""The versions, forks and traps of megatron, torchtitan, lightning, nanogpt and timm."""

import pytest

from rigbench.errors import InputError
from rigbench.logs.formats import nanogpt
from rigbench.logs.parsing import LogReader, UnknownFormat
from tests.support.log_parsing import about, joined, read

TIME = "elapsed time per iteration"


def codes(log):
    return {name: reason.code for name, reason in log.missing.items()}


@pytest.mark.parametrize(
    ("fields", "more"),
    [
        (f"{TIME} (ms): 500.0 | learning rate 1.5E-04 | lm loss 2.5E+00 | loss scale 8.0", {}),
        (
            f"{TIME} (s): 0.50 | global batch size:    16 | lm loss: 2.500000E+00 | "
            "samples per second: 31.875 | TFLOPs: 8.04",
            {"batch_size": 16, "samples_per_second": 31.875, "tflops_per_gpu": 8.04},
        ),
        (
            f"{TIME} (ms): 500.0/900.0 | mem usage/free: 1.5GB/2.5GB | compute per GPU "
            "(TFLOP/s/GPU): 496.3 (avg 400.1) | tokens per GPU (tokens/s/GPU): 9801.4/9.3 | "
            "loss: 2.5E+00 | load_balancing_loss: 1.1E+00",
            {"tflops_per_gpu": 496.3, "tokens_per_second_per_gpu": 9801.4},
        ),
    ],
    ids=["2019", "BigScience", "current/average"],
)
def test_megatron_and_its_forks(fields, more):
    log = read(f"[default7]: iteration       20/     100 | {fields} |\n")
    known = {"seconds_per_batch": 0.5, "iterations": 20, "final_loss": 2.5}
    assert log == ("megatron", {**known, **more}, {})


def test_gpt_neox_has_its_rate_before_the_iteration():
    line = f"0:  samples/sec: 64.250 | iteration 5/ 9 | {TIME} (ms): 500.0 | lm_loss: 2.5E+00 |\n"
    metrics = read(line).metrics
    assert (metrics["samples_per_second"], metrics["final_loss"]) == (64.25, 2.5)


@pytest.mark.parametrize(
    ("fields", "more"),
    [
        (
            "approx flops per GPU: 150.3TFLOPS | MFU: 48.17% | HFU: 61.00% |",
            {"tflops_per_gpu": 150.3, "mfu_percent": 48.17},
        ),
        ("approx flops per GPU: 980.5GFLOPS | mfu: 0.31 |", {"tflops_per_gpu": 0.9805}),
        ("tokens per gpu per second(tgs): 1613.5 |", {"tokens_per_second_per_gpu": 1613.5}),
        ("lm loss: 2.5E+00| TFLOPs: 8.04", {"final_loss": 2.5, "tflops_per_gpu": 8.04}),
    ],
    ids=["GPT-NeoX", "another unit", "Megatron-DeepSpeed", "no closing bar"],
)
def test_megatrons_forks_add_fields(fields, more):
    log = read(f" iteration 5/ 9 | {TIME} (ms): 500.0 | {fields}\n")
    assert log.metrics == {"seconds_per_batch": 0.5, "iterations": 5, **more}


def test_megatron_leaves_out_a_field_that_is_cut_off():
    line = f" iteration 5/ 9 | {TIME} (ms): 500.0 | number of nan iterations: 0 | TFLOPs: 15"
    assert "tflops_per_gpu" not in read(line).metrics


@pytest.mark.parametrize(("nans", "code"), [(1, "bad_value"), (0, "not_reported")])
def test_megatron_gives_no_other_loss_for_one_that_it_left_out(nans, code):
    log = read(
        f" iteration 1/ 9 | {TIME} (ms): 9.0 | lm loss: 2.5E+00 |\n"
        f" iteration 2/ 9 | {TIME} (ms): 9.0 | load_balancing_loss: 1.0E+00 | loss scale: 1.0 | "
        f"number of nan iterations:   {nans} |\n"
    )
    assert codes(log) == {"final_loss": code}


def titan(step, loss, rest="tps: 1,340  tflops: 11.78  mfu: 0.91%"):
    return f"step: {step:2}  loss: {loss:7.4f}  memory: 13.92GiB(7.25%)  {rest}\n"


def test_torchtitan_of_2024_and_with_a_quantized_model():
    old = read(titan(10, 2.5, "wps: 5,762  mfu: 33.74%")).metrics
    assert (old["tokens_per_second_per_gpu"], old["mfu_percent"]) == (5762, 33.74)
    quantized = read(titan(10, 2.5, "tps: 900  tflops: 1,011.50  mfu: N/A"))
    assert quantized.metrics["tflops_per_gpu"] == 1011.5
    assert codes(quantized) == {"mfu_percent": "not_measured"}


def test_torchtitan_takes_the_loss_from_the_last_pipeline_stage():
    log = f"[rank7]:{titan(1, 9.5)}[rank7]:{titan(2, 2.5)}[rank0]:{titan(2, -1)}"
    assert read(log).metrics["final_loss"] == 2.5
    assert "LOG_RANK" in read(log + titan(3, -1)).missing["final_loss"].text


@pytest.mark.parametrize(
    ("bar", "rate", "epochs"),
    [
        ("100%|##| 6/6 [00:24<00:00,  4.00s/it, loss=2.5, v_num=7]", 0.25, 1),
        ("100%|##| 6/6 [40:00<00:00,  0.00it/s, v_num=7, train/loss=2.500]", 0.0025, 1),
        (": 100%|##| 6/6 [10:00<00:00, v_num=7, reduced_train_loss=2.500, x in s=9.0]", 0.01, 1),
        ("100%|##| 6/6 [00:03<00:00,  2.00it/s, v_num=7, loss=2.500, train_loss=0.1", 2, 1),
        ("100%|##| 6/6 [00:03<00:00,  2.00it/s, v_num=7, loss_step=2.500, loss_epoch=9.000]", 2, 1),
        ("100%|##| 999/1000 [00:03<00:00,  2.00it/s, v_num=7, loss=2.5]", 2, 0),
        ("|  | 6/? [00:03<00:00,  2.00it/s, v_num=7, train_loss=2.500, val_loss=9.000]", 2, None),
        (": 6it [00:03,  2.00it/s, loss=2.5, v_num=7]", 2, None),
    ],
)
def test_lightning_bars(bar, rate, epochs):
    metrics = read(f"\rEpoch 0: {bar}\n").metrics
    found = [metrics.get(name) for name in ("batches_per_second", "final_loss", "epochs")]
    assert found == [rate, 2.5, epochs]


def test_lightning_counts_each_epoch_of_each_fit_once():
    empty = "\rEpoch {}:   0%|  | 0/6 [00:00<?, ?it/s, v_num=7]"
    full = "\rEpoch {}: 100%|##| 6/6 [00:03<00:00,  2.00it/s, v_num=7, loss=nan.0]"
    fit = (empty + full + full).format(0, 0, 0) + "\n"
    log = read(fit + fit + empty.format(0) + empty.format(1) + "\n")
    assert (log.metrics["epochs"], codes(log)) == (2, {"final_loss": "bad_value"})


@pytest.mark.parametrize("prefix", ["", "[rank0]:", "2024-12-31T23:59:59.123456789Z "])
@pytest.mark.parametrize(("done", "epochs"), [(4, 3), (2, 2)])
def test_lightning_with_rich(prefix, done, epochs):
    lines = [
        f"Epoch 2/2  ━━━━━━━━━╸━━━━━━━━ {done}/4 0:00:00 • 0:00:00 29.50it/s v_num: 5.000      ",
        *(f"{'':62}{words:18}" for words in ("train_loss_step:", "0.003 val_loss:", "0.010")),
        "loss: 9.0",
    ]
    log = read(joined(prefix + line for line in lines))
    assert log.metrics == {"batches_per_second": 29.5, "epochs": epochs, "final_loss": 0.003}


@pytest.mark.parametrize(
    "log",
    [
        "Epoch 1: 100%|##| 6/6 [00:03<00:00,  2.00it/s, loss=2.5]\n",
        "Test: [48/48]\tTime 0.100 (0.200)\tLoss 1.0 (1.5)\tAcc@1 50.000 (60.000)\n",
        "iter 10: loss 2.5000, time: 30.00ms\n",
        "step: 10  loss: 2.5  tps: 100\n",
        f"{TIME} (s): 12.5\n",
    ],
    ids=["tqdm", "PyTorch's example", "lit-gpt", "a loop", "a solver"],
)
def test_a_script_with_similar_lines_is_not_claimed_or_suggested(log):
    with pytest.raises(UnknownFormat, match="not recognised"):
        read(log)


def test_a_plain_tqdm_bar_is_read_as_lightning_when_named():
    log = read("Epoch 1: 100%|##| 6/6 [00:03<00:00,  2.00it/s]\n", "lightning")
    assert log.metrics == {"batches_per_second": 2, "epochs": 1}


def iterations(*times, rest=""):
    return joined(f"iter {n}: loss 2.5000, time {ms:.2f}ms{rest}" for n, ms in enumerate(times))


def test_nanogpt_takes_the_median_of_the_last_run():
    log = read(iterations(7, 7, 7, 7, 7) + iterations(9000, 10, 30, 20, rest=", mfu -100.00%"))
    assert log.metrics == {"seconds_per_batch": 0.025, "iterations": 3, "final_loss": 2.5}
    assert codes(log) == {"mfu_percent": "not_measured"}


@pytest.mark.parametrize("in_blocks", [True, False])
def test_nanogpt_resumed_is_a_run_of_its_own_once_it_has_an_iteration(in_blocks):
    banner = "tokens per iteration will be: 16,384\n"
    pieces = [iterations(7, 7, 7), banner, "iter 10: loss 1.5, bpc: 2.1, time 20.00 ms\n", banner]
    reader = LogReader()
    for piece in pieces if in_blocks else ["".join(pieces)]:
        reader.feed(piece)
    assert reader.result().metrics["seconds_per_batch"] == 0.02


def test_nanogpt_keeps_few_times_of_a_long_run(monkeypatch):
    monkeypatch.setattr(nanogpt, "_MOST_TIMES", 100)
    reader = nanogpt.Reader()
    reader.feed(iterations(*(1000 + n / 100 for n in range(1001))))
    assert len(reader._times_ms) == 11
    assert reader.figures()["seconds_per_batch"] == 1.005


def test_nanogpt_bench_leaves_out_its_warm_up():
    log = "time per iteration: 900.0000ms, MFU: 1.00%\ntime per iteration: 12.5000ms, MFU: 40.25%\n"
    assert read(log)[:2] == ("nanogpt", {"seconds_per_batch": 0.0125, "mfu_percent": 40.25})


def train(epoch, loss="2.50"):
    return (
        f"Train: {epoch} [   0/9 (  0%)]  Loss: 9.101560 ({loss})  "
        "Time: 9.000s,    9.00/s  (0.500s,  256.00/s)  LR: 1.000e-05  Data: 0.012 (0.034)\n"
    )


def evaluation(batch, top1, title="Test", time="0.100 (0.200)", name="Acc"):
    return f"{title}: [{batch:4}/48]  Time: {time}  Loss: 1.0 (1.5)  {name}@1:  1.000 ({top1})\n"


@pytest.mark.parametrize(
    ("printed", "loss"), [("100.", 100), ("1.25e+03", 1250), (" 2.4415", 2.4415)]
)
def test_timm_losses_of_each_version(printed, loss):
    assert read(train(0, printed)).metrics["final_loss"] == loss


def test_timm_takes_accuracy_from_whole_evaluations_of_this_run():
    epoch = train(0) + evaluation(48, 70.5, name="Prec") + evaluation(48, 71.5, "Test (EMA)")
    metrics = read(epoch + train(1) + evaluation(0, 99.5)).metrics
    assert (metrics["top1_percent"], metrics["ema_top1_percent"]) == (70.5, 71.5)
    again = read(epoch + train(0) + evaluation(0, 99.5))
    assert "ema_top1_percent" not in again.metrics
    assert codes(again) == {"top1_percent": "incomplete_log"}


def test_timm_validate():
    batch = evaluation(40, 60.5, time="0.100s (0.250s, 1024.00/s)")
    model = batch + " * Acc@1 80.250 (19.750) Acc@5 95.500 (4.500)\n"
    speed = {"seconds_per_batch": 0.25, "samples_per_second": 1024}
    assert read(model)[1:] == (about({**speed, "top1_percent": 80.25, "top5_percent": 95.5}), {})
    assert read(model + batch).metrics == speed


@pytest.mark.parametrize("format_id", ["megatron", "torchtitan", "nanogpt", "timm", "lightning"])
def test_a_run_that_failed_before_its_first_step_has_no_figures(format_id):
    reader = LogReader(format_id)
    reader.feed("TPU available: False\nstep 0: train loss 4.2, val loss 4.3\nTraceback\n")
    with pytest.raises(InputError, match=f"no {format_id} figures"):
        reader.result()


@pytest.mark.parametrize(
    "log",
    [
        "Epoch 0: 100% 8/8 [00:02<00:00,  4.00it/s, v_num=0, train_loss=0.25]",
        "Epoch 0: 100%|#| 8/8 [00:02<00:00,  4.00batch/s, loss=0.25, v_nb=0]",
        "Sanity Checking: 0it [00:00, ?it/s]\nEpoch 0: 100%|#| 8/8 [00:02<00:00, 4it/s, loss=0.25]",
        "Epoch 0:  88%|#| 7/8 [00:01<00:00,  5.00it/s, v_num=0, loss=0.5, acc"
        "Epoch 0: 100%|#| 8/8 [00:02<00:00,  4.00it/s, v_num=0, loss=0.25, acc",
    ],
    ids=["no room for the bar", "2019", "no logger", "cut off and run together"],
)
def test_lightnings_bar_in_other_shapes(log):
    metrics = {"batches_per_second": 4, "epochs": 1, "final_loss": 0.25}
    assert read(log + "\n") == ("lightning", metrics, {})
