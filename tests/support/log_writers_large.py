"""Writers, as in log_writers, for the programs of large models, serving and networks."""

import json
from statistics import median


def figure(random, low, high, decimals):
    return round(random.uniform(low, high), decimals)


def megatron(random, steps):
    batch, lines = random.choice([8, 2048]), ["  global_batch_size ............. 77"]
    for step in range(1, steps + 1):
        ms, tflops = figure(random, 50, 90_000, 1), figure(random, 50, 600, 1)
        loss = figure(random, 1, 9, 6)
        lines.append(
            f" [2024-04-06 02:55:45] iteration {step:8}/{steps:8} | consumed samples: "
            f"{step * batch:12} | elapsed time per iteration (ms): {ms:.1f} | throughput per GPU "
            f"(TFLOP/s/GPU): {tflops:.1f} | learning rate: 4.000000E-07 | global batch size: "
            f"{batch:5} | lm loss: {loss:.6E} | z_loss: 1.5E-02 | loss scale: 1.0 | grad norm: "
            "6.895 | number of skipped iterations:   0 | number of nan iterations:   0 |"
        )
    lines.append(f" validation loss at iteration {steps} | lm loss value: 9.500000E+00 | ")
    speed = {"seconds_per_batch": ms / 1000, "samples_per_second": batch * 1000 / ms}
    known = {"batch_size": batch, "tflops_per_gpu": tflops, "iterations": steps}
    return lines, {**speed, **known, "final_loss": loss}


def torchtitan(random, steps):
    stamp, lines = "[titan] 2025-06-01 10:00:00,123 - root - INFO -", []
    for step in range(1, steps + 1):
        loss, rate = figure(random, 1, 12, 4), random.randrange(100, 2_000_000)
        tflops, mfu = figure(random, 1, 1500, 2), figure(random, 1, 60, 2)
        lines.append(
            f"{stamp} \x1b[31mstep: {step:2}  \x1b[32mloss: {loss:7.4f}  grad_norm:  1.5310  "
            f"memory: 13.92GiB(7.25%)  \x1b[34mtps: {rate:,}  tflops: {tflops:,.2f}  "
            f"mfu: {mfu:.2f}%\x1b[39m"
        )
    lines.append(f"{stamp} validate step: {steps:2}  loss: 99.0  memory: 1.00GiB(1.00%)  tps: 7")
    speed = {"tokens_per_second_per_gpu": rate, "tflops_per_gpu": tflops, "mfu_percent": mfu}
    return lines, {**speed, "iterations": steps, "final_loss": loss}


def lightning(random, steps):
    def bar(epoch, done, rate):
        drawn = f"{done // 4:3}%|{'█' * (done // 40):10}| {done}/400"
        return f"Epoch {epoch}: {drawn} [00:21<00:00, {rate}, v_num=0, val_loss=9.500, {logged}]"

    lines, logged = ["TPU available: False, using: 0 TPU cores"], "train_loss=8.500"
    unit = random.choice(["it/s", "s/it"])
    for epoch in range(steps // 100 + 2):
        lines.append(bar(epoch, 0, "?it/s"))
        lines += [bar(epoch, done, "99.00it/s") for done in range(401 - min(steps, 100), 401)]
        lines.append("Validation DataLoader 0: 100%|██████████| 9/9 [00:00<00:00, 10.02it/s]")
        loss, speed = figure(random, 0.1, 5, 3), figure(random, 1, 90, 2)
        logged = f"train_loss={loss:.3f}"
        lines.append(bar(epoch, 400, f"{speed:5.2f}{unit}"))
    rate = speed if unit == "it/s" else 1 / speed
    return lines, {"batches_per_second": rate, "epochs": epoch + 1, "final_loss": loss}


def nanogpt(random, steps):
    lines = ["step 0: train loss 4.2874, val loss 4.2823"]
    lines.append("iter 0: loss 4.2654, time 25000.50ms, mfu -100.00%")
    times = [figure(random, 10, 900, 2) for _ in range(steps)]
    for step, ms in enumerate(times, 1):
        loss, mfu = figure(random, 0.1, 4, 4), figure(random, 1, 60, 2)
        lines.append(f"iter {step}0: loss {loss:.4f}, time {ms:.2f}ms, mfu {mfu:.2f}%")
    speed = {"seconds_per_batch": median([25000.5, *times]) / 1000, "mfu_percent": mfu}
    return lines, {**speed, "iterations": steps * 10, "final_loss": loss, "val_loss": 4.2823}


def timm(random, steps):
    lines = []
    for step in range(steps):
        loss, seconds = figure(random, 1, 7, 2), figure(random, 0.05, 2, 3)
        rate = figure(random, 50, 20_000, 2)
        lines.append(
            f"Train: 0 [{step:>4}/{steps} ({100 * (step + 1) / steps:>3.0f}%)]  Loss: 9.50 "
            f"({loss:#.3g})  Time: 9.000s,    9.00/s  ({seconds:.3f}s, {rate:>7.2f}/s)  "
            "LR: 1.000e-05  Data: 0.012 (0.034)"
        )
    for batch in (0, 48):
        top1, top5 = figure(random, 0, 80, 3), figure(random, 80, 100, 3)
        lines.append(
            f"Test: [{batch:>4}/48]  Time: 0.100 (0.200)  Loss:   1.000 ( 1.500)  "
            f"Acc@1:  50.000 ({top1:>7.3f})  Acc@5:  60.000 ({top5:>7.3f})"
        )
    speed = {"seconds_per_batch": seconds, "samples_per_second": rate}
    return lines, {**speed, "final_loss": loss, "top1_percent": top1, "top5_percent": top5}


def vllm_bench(random, steps):
    rows = {
        "Successful requests": ("requests", steps * 100),
        "Benchmark duration (s)": ("elapsed_s", figure(random, 1, 900, 2)),
        "Total input tokens": ("input_tokens", random.randrange(1, 10**7)),
        "Total generated tokens": ("output_tokens", random.randrange(1, 10**7)),
        "Request throughput (req/s)": ("requests_per_second", figure(random, 1, 90, 2)),
        "Output token throughput (tok/s)": ("tokens_per_second", figure(random, 1, 9000, 2)),
        "Peak output token throughput (tok/s)": (None, 99_999.0),
        "Total Token throughput (tok/s)": ("total_tokens_per_second", figure(random, 1, 9000, 2)),
        "Mean TTFT (ms)": ("ttft_mean_s", figure(random, 1, 9000, 2)),
        "Median TPOT (ms)": ("tpot_p50_s", figure(random, 1, 90, 2)),
        "P99.9 E2EL (ms)": ("latency_p99_9_s", figure(random, 1, 90_000, 2)),
    }
    lines, expected = ["Traffic request rate: inf", f"{' Serving Benchmark Result ':=^50}"], {}
    for label, (name, value) in rows.items():
        shown = f"{value:.2f}" if isinstance(value, float) else value
        lines.append(f"{label + ':':<40} {shown:<10}")
        if name:
            expected[name] = value / 1000 if "(ms)" in label else value
    return [*lines, "=" * 50], expected


def llama_bench(random, steps, form=None):
    tests = {"pp512": (512, 0, 0), "tg128": (0, 128, 0), "pp512+tg128 @ d4096": (512, 128, 4096)}
    rates = [figure(random, 1, 9000, 2) for _ in tests]
    records = [
        {"build_commit": "8cf427ff", "cpu_info": "A CPU, 8 cores", "model_type": "llama 7B Q4_0"}
        | dict(zip(("n_prompt", "n_gen", "n_depth"), sizes))
        | {"avg_ns": steps, "avg_ts": rate, "stddev_ts": 0.5}
        for sizes, rate in zip(tests.values(), rates)
    ]
    keys, values = list(records[0]), [list(map(str, record.values())) for record in records]
    insert = "INSERT INTO llama_bench ({}) VALUES ('{}');"
    forms = {
        "md": [
            f"| {'model':30} | backend    | ngl | {'test':>15} | {'t/s':>20} |",
            f"| {'-' * 30} | ---------- | --: | --------------: | -------------------: |",
            *(
                f"| {'llama 7B Q4_0':30} | CUDA       |  99 | {test:>15} | {rate:13.2f} ± 0.75 |"
                for test, rate in zip(tests, rates)
            ),
        ],
        "json": json.dumps(records, indent=2).splitlines(),
        "jsonl": list(map(json.dumps, records)),
        "csv": [",".join(keys), *(",".join(f'"{cell}"' for cell in row) for row in values)],
        "sql": [insert.format(", ".join(keys), "', '".join(row)) for row in values],
    }
    names = (f"{test}_tokens_per_second" for test in ("pp512", "tg128", "pp512_tg128_d4096"))
    return forms[form or random.choice(list(forms))], dict(zip(names, rates))


def mlperf_loadgen(random, steps):
    rate, status = figure(random, 1, 9000, 2), random.choice(["VALID", "INVALID"])
    mean, p99, first = (random.randrange(1, 10**11) for _ in range(3))
    lines = [
        *("=" * 48, "MLPerf Results Summary", "=" * 48, "SUT name : PySUT", "Scenario : Server"),
        f"Scheduled samples per second : {rate + steps:.2f}",
        f"Result is : {status}",
        f"Completed samples per second    : {rate:.2f}",
        f"Mean latency (ns)               : {mean}",
        f"99.00 percentile latency (ns)   : {p99}",
        f"99.90 percentile first token latency (ns)   : {first}",
        "target_latency (ns): 250000000",
    ]
    times = {"latency_mean_s": mean / 1e9, "latency_p99_s": p99 / 1e9, "ttft_p99_9_s": first / 1e9}
    run = {"scenario": "Server", "run_status": status, "valid": int(status == "VALID")}
    return lines, {**run, "samples_per_second": rate, **times}


def nccl_tests(random, steps):
    names, cells = random.choice(
        [("", ""), ("redop", "sum"), ("root", "0"), ("redop    root", "none      -1")]
    )
    lines = [
        f"#       size         count      type   {names}" + "     time   algbw   busbw #wrong" * 2,
        "#        (B)    (elements)" + "     (us)  (GB/s)  (GB/s)       " * 2,
    ]
    for step in range(1, steps + 1):
        algorithm, bus = figure(random, 0, 400, 2), figure(random, 0, 400, 2)
        lines.append(
            f"{step * 4096:12}  {step * 1024:12}     float  {cells}    63896  {algorithm:6.2f}  "
            f"{bus:6.2f}       0    33.50  999.00  999.00       0"
        )
    average = figure(random, 1, 99, 4)
    lines += ["# Out of bounds values : 0 OK", f"# Avg bus bandwidth    : {average:g} "]
    return lines, {
        "avg_bus_bandwidth_gb_s": average,
        "largest_size_bytes": steps * 4096,
        "largest_size_bus_bandwidth_gb_s": bus,
        "largest_size_alg_bandwidth_gb_s": algorithm,
        "wrong_values": 0,
    }


WRITERS = {
    "lightning": lightning,
    "llama-bench": llama_bench,
    "megatron": megatron,
    "mlperf-loadgen": mlperf_loadgen,
    "nanogpt": nanogpt,
    "nccl-tests": nccl_tests,
    "timm": timm,
    "torchtitan": torchtitan,
    "vllm-bench": vllm_bench,
}
