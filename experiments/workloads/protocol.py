"""What every framework's harness shares: the options, the timed loop and what is reported."""

from __future__ import annotations

import argparse
import contextlib
import math
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from rigbench import metric, phase

LEARNING_RATE = 0.01
SEED = 0

Result = TypeVar("Result")


def positive(text: str) -> int:
    number = int(text)
    if number < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return number


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        choices=["cpu", "gpu", "auto"],
        required=True,
        help="gpu fails where the framework sees none; auto takes a GPU if it sees one",
    )


def step_options(
    models: Iterable[str] | None, tasks: Iterable[str] = ("train", "infer")
) -> argparse.ArgumentParser:
    """The options of a workload that repeats one step on one batch. None allows any model."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", choices=list(models) if models else None, required=True)
    parser.add_argument("--task", choices=list(tasks), required=True)
    parser.add_argument("--batch", type=positive, required=True, help="over all processes")
    parser.add_argument("--steps", type=positive, required=True, help="timed steps")
    parser.add_argument("--gpu-steps", type=positive, help="in place of --steps on a GPU")
    parser.add_argument("--warmup-steps", type=positive, default=2, help="untimed steps")
    add_device_option(parser)
    return parser


def time_steps(
    step: Callable[[], Result],
    synchronise: Callable[[], object],
    options: argparse.Namespace,
    *,
    on_gpu: bool = False,
    tokens_per_sample: int | None = None,
    reporting: bool = True,
    node_batch: int | None = None,
    first_node: bool = True,
) -> Result:
    """Warm up, then time the steps in a phase named after the task. Returns the last result.

    Of several processes that share a batch, only one on each node may be `reporting`. rigbench
    adds up the nodes' counts, so each reports its own `node_batch`, and the first the job's speed.
    """
    steps = options.gpu_steps if on_gpu and options.gpu_steps else options.steps
    for _ in range(options.warmup_steps):
        step()
    synchronise()

    with phase(options.task) if reporting else contextlib.nullcontext():
        started = time.perf_counter()
        for _ in range(steps):
            result = step()
        # A GPU is still working through its queue when the last call returns.
        synchronise()
        seconds = time.perf_counter() - started

        if reporting:
            samples, rate = steps * (node_batch or options.batch), steps * options.batch / seconds
            report(samples=samples)
            if first_node:
                report(samples_per_second=rate, seconds_per_batch=seconds / steps)
            if tokens_per_sample:
                report(tokens=samples * tokens_per_sample)
            if tokens_per_sample and first_node:
                report(tokens_per_second=rate * tokens_per_sample)
    return result


def report(**figures: float | str) -> None:
    """Hand figures to rigbench, and print them for whoever runs the script alone."""
    for name, value in figures.items():
        if isinstance(value, float) and not math.isfinite(value):
            # Arithmetic on NaN runs at a speed of its own, so the timing is void too.
            raise SystemExit(f"{name} is {value}: the model diverged")
        metric(name, value)
        print(f"{name}: {value}")
