"""Writes a log in each format from random figures, and says what a reader must find in it."""

import json
from datetime import datetime, timedelta
from statistics import fmean

from tests.support import log_writers_large
from tests.support.log_writers_large import figure


def caffe(random, steps):
    batch, display = random.choice([4, 256, 8192]), random.choice([5, 20])
    now = datetime(2016, 12, 31, 23, 58) - timedelta(hours=random.choice([0, 30, 5000]))
    pace_s = random.choice([0.25, 2.0, 900.0]) if steps < 100 else 0.25
    lines = [
        f"I{now:%m%d %H:%M:%S.%f}  77 solver.cpp:48] Initializing solver from parameters: ",
        f"max_iter: {(steps + 2) * display}",
        f"    batch_size: {batch}",
        f"I{now:%m%d %H:%M:%S.%f}  77 solver.cpp:181] Creating test net (#0)",
        "    batch_size: 50",
    ]
    for step in range(steps + 2):
        loss = figure(random, 0.01, 7, 5)
        stamp, iteration = f"I{now:%m%d %H:%M:%S.%f}  77", step * display
        lines += [
            f"{stamp} solver.cpp:228] Iteration {iteration}, loss = {loss}",
            f"{stamp} solver.cpp:244]     Train net output #0: loss = 9.5 (* 1 = 9.5 loss)",
            f"{stamp} sgd_solver.cpp:106] Iteration {iteration}, lr = 0.01",
        ]
        now += timedelta(seconds=pace_s * display + (0 if step else 60))
    speed = {"seconds_per_batch": pace_s, "samples_per_second": batch / pace_s}
    return lines, {**speed, "batch_size": batch, "final_loss": loss}


def cntk(random, steps):
    batch = random.choice([16, 8192])
    size = 40 * batch
    lines = [
        "    SGD = [",
        f"        epochSize={size}",
        f"        minibatchSize = {batch} ",
        "    ]",
    ]
    for epoch in range(1, steps // 40 + 3):
        loss, seconds = figure(random, 1, 8, 8), figure(random, 1, 99, 4)
        lines += [
            f" Epoch[{epoch:2} of 9999]-Minibatch[{n:4}-{n:4}, {n * 2.5:.2f}%]: ce = 6.99826050 * "
            f"{batch}; errs = 0.99938965 * {batch}; time = 0.2329s; samplesPerSecond = 35175.1"
            for n in range(1, min(steps, 40) + 1)
        ]
        lines.append(
            f"Finished Epoch[{epoch:2} of 9999]: [Training] ce = {loss:.8f} * {size}; "
            f"errs = 0.5 * {size}; totalSamplesSeen = {epoch * size}; epochTime={seconds:.4f}s"
        )
    speed = {"seconds_per_batch": seconds / 40, "samples_per_second": size / seconds}
    return lines, {**speed, "batch_size": batch, "epochs": epoch, "final_loss": loss}


def tensorflow(random, steps):
    lines = ["2017-03-28 19:15:55.320405: step 0, loss = 4.68 (2.0 examples/sec; 64.221 sec/batch)"]
    times = [random.choice([0.1, 0.125, 0.25]) for _ in range(steps)]
    for step, seconds in enumerate(times, 1):
        loss = figure(random, 0.1, 4, 2)
        lines.append(
            f"2017-03-28 19:15:57.503903: step {step}0, loss = {loss:.2f} "
            f"({128 / seconds:.1f} examples/sec; {seconds:.3f} sec/batch)"
        )
    speed = {"seconds_per_batch": fmean(times), "samples_per_second": 128 / fmean(times)}
    return lines, {**speed, "final_loss": loss}


def torch7(random, steps):
    seconds, rate = figure(random, 0.01, 2, 6), figure(random, 10, 70_000, 6)
    lines = ["Running on device: Some GPU\t"]
    lines += [f"Used time for \t[copy]\t : \t{random.random()}\t" for _ in range(steps)]
    lines += [
        f"Avg elasped time per mini-batch (sec/mini-batch): {seconds:10.6f}\t",
        f"Avg samples per second (samples/sec): {rate:10.6f}\t",
    ]
    return lines, {"seconds_per_batch": seconds, "samples_per_second": rate}


def gnmt(random, steps):
    lines, lists = [], {}
    for epoch in range(1, steps + 1):
        bleu = figure(random, 1, 30, 2)
        lists.setdefault("bleu", []).append(bleu)
        lines.append(f"bleu is {bleu:.2f}")
        for task in ("training", "eval"):
            sentences, tokens = figure(random, 10, 4000, 2), figure(random, 100, 200_000, 2)
            lists.setdefault(f"{task}_sentences_per_sec", []).append(sentences)
            lists.setdefault(f"{task}_tokens_per_sec", []).append(tokens)
            lines.append(
                f"{task} time for epoch {epoch}: 29.37 mins "
                f"({sentences:.2f} sent/sec, {tokens:.2f} tokens/sec)"
            )
    minutes = random.randrange(1, 3000)
    return [*lines, f"Experiment took {minutes} min"], {**lists, "duration": minutes}


def dllogger(random, steps):
    batch, rate = random.choice([32, 160]), figure(random, 10, 9000, 2)
    loss = figure(random, 1, 8, 5)
    stamp = "DLL 2021-03-03 10:15:31.544009 -"
    lines = [f"{stamp} PARAMETER optimizer_batch_size : 999  batch_size : {batch}  lr : 0.1"]
    lines += [
        f"{stamp} Epoch: 0 Iteration: {n}  train.loss : 9.10156  train.total_ips : 5.33 img/s"
        for n in range(steps)
    ]
    lines += [
        f"{stamp} Summary: train.loss : {loss:.5f}  train.total_ips : {rate:.2f} img/s",
        f"{stamp} Summary: val.loss : 1.50000  val.top1 : None None val.total_ips : 9.75 img/s",
    ]
    return lines, {"samples_per_second": rate, "batch_size": batch, "final_loss": loss}


def mlperf(random, steps):
    def event(key, time_ms, value=None, **metadata):
        record = {"namespace": "", "time_ms": time_ms, "event_type": "POINT_IN_TIME", "key": key}
        metadata = {"file": "train.py", "lineno": 1, **metadata}
        return ":::MLLOG " + json.dumps({**record, "value": value, "metadata": metadata})

    start, took, batch = 1_700_000_000_000, random.randrange(1, 10**9), random.choice([8, 4096])
    lines = [event("global_batch_size", start - 9, batch), event("run_start", start)]
    for step in range(steps):
        if step % 50 == 0:
            lines += [event("epoch_stop", start + 1, epoch_num=step // 50), ""]
        lines.append(event("tracked_stats", start + 1, {"loss": 0.5, "learning_rate": 0.1}))
    lines.append(event("run_stop", start + took, status="success"))
    counts = {"batch_size": batch, "epochs": (steps + 49) // 50}
    return lines, {"elapsed_s": took / 1000, **counts, "run_status": "success"}


def tf_cnn_benchmarks(random, steps):
    batch, rate = random.choice([64, 2048]), figure(random, 10, 9000, 2)
    lines = [
        f"Batch size:  {batch} global",
        "             16 per device",
        "Step\tImg/sec\ttotal_loss",
    ]
    for step in range(1, steps + 1):
        loss = figure(random, 1, 9, 3)
        lines.append(f"{step}\timages/sec: 351.3 +/- 0.1 (jitter = 0.6)\t{loss:.3f}\t0.000\t0.016")
    lines.append(f"total images/sec: {rate:.2f}")
    return lines, {"samples_per_second": rate, "batch_size": batch, "final_loss": loss}


def transformers(random, steps):
    show = random.choice([float, str])  # Version 5 quotes its numbers.
    lines = []
    for step in range(steps):
        loss = figure(random, 0.01, 5, 4)
        record = {"loss": show(loss), "learning_rate": show(9.7e-06), "epoch": show(0.06)}
        lines += [
            f" 21%|██▏       | {step}/{steps} [00:36<02:13,  2.79it/s]",
            f" 21%|██▏       | {step}/{steps} [00:37<02:12,  2.79it/s]{record}",
        ]
    seconds, rate = figure(random, 1, 99_999, 4), figure(random, 0.1, 5000, 3)
    summary = {"train_runtime": seconds, "train_samples_per_second": rate}
    summary |= {"train_loss": 7.25, "epoch": 2.5}
    lines.append(str({name: show(value) for name, value in summary.items()}))
    return lines, {
        "samples_per_second": rate,
        "elapsed_s": seconds,
        "epochs": 2.5,
        "final_loss": loss,
    }


def keras(random, steps):
    lines, total_s = ["9000/9000 [==============================] - 1s 0us/step"], 0
    version = random.choice([2, 3])
    for epoch in range(1, steps // 100 + 3):
        loss, seconds = figure(random, 0.01, 3, 4), random.randrange(5, 4000)
        total_s += seconds
        lines.append(f"Epoch {epoch}/9999")
        for step in range(401 - min(steps, 100), 401):
            lines.append(
                f"{step}/400 [=====>........................] - ETA: 0s - loss: 8.0529 - acc: 0.1"
                if version == 2
                else f"\x1b[1m{step}/400\x1b[0m \x1b[32m━━━━━━━━━━\x1b[0m\x1b[37m━━━━━━━━━━\x1b[0m "
                f"\x1b[1m0s\x1b[0m 32ms/step - accuracy: 0.9284 - loss: 8.2961" + "\b" * 80
            )
        bar = "[==============================] -" if version == 2 else "━" * 20
        lines.append(f"400/400 {bar} {seconds}s 33ms/step - loss: {loss:.4f} - val_loss: 9.5000")
    lines.append(f"400/400 {bar} 22s 2ms/step - loss: 7.7777")
    return lines, {"epochs": epoch, "final_loss": loss, "elapsed_s": total_s}


def perf_stat(random, steps):
    marks = random.choice([",.", ".,", "\u202f,", "'."])
    local = str.maketrans(",.", marks)
    lines, sums = [], {"package_energy_j": 0, "dram_energy_j": 0, "elapsed_s": 0}
    for _ in range(steps):
        package, dram = figure(random, 1, 3e6, 2), figure(random, 1, 2000, 2)
        seconds = figure(random, 0.1, 9000, 9)
        sums = dict(zip(sums, map(sum, zip(sums.values(), (package, dram, seconds)))))
        lines += [
            " Performance counter stats for 'system wide':",
            f"{package:18,.2f} Joules power/energy-pkg/     ".translate(local),
            f"{dram:18,.2f} Joules power/energy-ram/     ".translate(local),
            f"{seconds:18.9f} seconds time elapsed".translate(local),
        ]
    return lines, sums


def nvidia_smi(random, steps):
    watts = [figure(random, 5, 700, 2) for _ in range(steps)]
    percents = [random.randrange(101) for _ in range(steps)]
    form = random.choice(["units", "nounits", "dmon"])
    if form == "dmon":
        watts = [round(value) for value in watts]
        lines = ["# gpu    pwr  gtemp  mtemp     sm", "# Idx      W      C      C      %"]
        lines += [f"    0 {w:6}     52      - {p:6}" for w, p in zip(watts, percents)]
        lines.append("    1      -     52      -      -")
    else:
        watt, percent = (" W", " %") if form == "units" else ("", "")
        lines = ["name, utilization.memory [%], utilization.gpu [%], power.draw [W]"]
        lines += [f"GPU, 7{percent}, {p}{percent}, {w:.2f}{watt}" for w, p in zip(watts, percents)]
        lines.append("Old GPU, [N/A], [Not Supported], [N/A]")
    means = {"mean_power_w": fmean(watts), "mean_gpu_util_percent": fmean(percents)}
    return lines, {**means, "readings": steps + 1}


def pcm(random, steps):
    joules = [[figure(random, 1, 300, 2) for _ in range(4)] for _ in range(steps)]
    package, dram = "Proc Energy (Joules)", "DRAM Energy (Joules)"
    if random.random() < 0.5:
        lines = [
            f"System,System,System,System,System,{package},{package},{dram},{dram},",
            f"Date,Time,IPC,{package},{dram},SKT0,SKT1,SKT0,SKT1,",
        ]
        lines += [
            f"2024-05-06,07:08:09.123,-nan,{a + b:.2f},{c + d:.2f},{a},{b},{c},{d},"
            for a, b, c, d in joules
        ]
    else:
        lines = []
        for a, b, c, d in joules:
            lines += [
                " SKT    0     0.02   0.40   0.05    0.71      21 M    144 M",
                "MEM (GB)->|  READ |  WRITE | LOCAL | CPU energy | DIMM energy | UncFREQ (Ghz)|",
                "-" * 80,
                f" SKT   0     4.90     9.15  100 %  {a:9.2f}  {c:9.2f}    -nan",
                f" SKT   1     4.90     9.15   52 %  {b:9.2f}  {d:9.2f}    2.40",
                "-" * 80,
                f"       *     9.80    18.30   76 %  {a + b:9.2f}  {c + d:9.2f}    2.40",
            ]
    sums = [sum(row[0] + row[1] for row in joules), sum(row[2] + row[3] for row in joules)]
    return lines, dict(zip(("package_energy_j", "dram_energy_j"), sums))


def top(random, steps):
    idle, mark = [100.0] + [figure(random, 0, 100, 1) for _ in range(steps)], random.choice(".,")
    lines = []
    for value in idle:
        lines += [
            "top - 07:19:08 up 9 days,  5:51,  3 users,  load average: 0.05, 0.06, 0.01",
            f"%Cpu(s):  0.3 us,  0.3 sy,  0.0 ni,{value:5.1f} id,  0.0 wa".replace(".", mark),
            "    PID USER      PR  NI    VIRT    RES    SHR S  %CPU  %MEM     TIME+ COMMAND",
            "      1 root      20   0  128084   6684   4204 S  10.0   0.2   0:01.22 init",
        ]
    return lines, {"mean_cpu_percent": 100 - fmean(idle)}


def sar(random, steps):
    idle, mark = [figure(random, 0, 100, 2) for _ in range(steps)], random.choice(".,")
    time = random.choice(["20:57:24   ", "08:57:24 PM", "20時57分24秒"])
    lines = ["Linux 6.1.0 (lab) \t01/02/24 \t_x86_64_\t(2 CPU)", ""]
    lines.append(f"{time}     CPU     %user   %iowait     %idle")
    for value in idle:
        lines.append(f"{time}     all      5.77      0.47 {value:9.2f}".replace(".", mark))
        lines.append(f"{time}       0      5.77      0.47      1.00".replace(".", mark))
    lines += [
        random.choice(["Average:", "Durchschn.:"]) + "     all      5.77      0.47      2.00",
        "",
        f"{time}     CPU       MHz   total/s     other",
        f"{time}     all     31.00     32.00     33.00",
    ]
    return lines, {"mean_cpu_percent": 100 - fmean(idle)}


WRITERS = {
    "caffe": caffe,
    "cntk": cntk,
    "dllogger": dllogger,
    "gnmt": gnmt,
    "keras": keras,
    "mlperf": mlperf,
    "nvidia-smi": nvidia_smi,
    "pcm": pcm,
    "perf-stat": perf_stat,
    "sar": sar,
    "tensorflow": tensorflow,
    "tf_cnn_benchmarks": tf_cnn_benchmarks,
    "top": top,
    "torch7": torch7,
    "transformers": transformers,
    **log_writers_large.WRITERS,
}
