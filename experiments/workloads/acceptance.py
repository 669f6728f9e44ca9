"""Measures each GPU of a host, in a process of its own, and checks what it computes.

A device reports in a phase named after it, such as gpu3, which is how `rigbench accept` names it.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import math
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from protocol import add_device_option, positive, report
from torch import Tensor, distributed
from torch_harness import SYSFS, open_device

from rigbench import phase

GIGA, TERA = 1e9, 1e12
WARMUP_SHARE = 0.1  # Of the timed seconds, at least.
MEMORY_SHARE = 0.7  # Of a GPU's free memory, which the sustained load fills with its results.
CHECKED_ROW_STRIDE = 64  # At most a tile's height, so that the CPU checks a part of every tile.
TOLERANCES = {torch.float32: 1e-3, torch.float16: 2e-2}  # For results of about 1.

Figures = dict[str, float]


def per_second(
    step: Callable[[], object], device: torch.device, seconds: float, group: Any = None
) -> float:
    """Steps a second, over about that time. The processes of a `group` take the same steps."""

    def timed(steps: int) -> float:
        wait_for(device)
        if group:
            distributed.barrier(group)
        started = time.perf_counter()
        for _ in range(steps):
            step()
        wait_for(device)
        return time.perf_counter() - started

    def agreed(elapsed: float) -> float:
        longest = torch.tensor(elapsed, dtype=torch.float64)
        if group:
            distributed.all_reduce(longest, distributed.ReduceOp.MAX, group)
        return longest.item()

    timed(1)  # It loads kernels and opens connections, so it says nothing of the speed.
    steps = 1
    while (elapsed := agreed(timed(steps))) < seconds * WARMUP_SHARE:
        steps *= 2
    steps = math.ceil(steps * seconds / elapsed)
    return steps / timed(steps)


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def differing(found: Tensor, expected: Tensor) -> Tensor:
    """How many values differ. The count stays on the device, so nothing waits for it."""
    return torch.count_nonzero(found != expected)


def factors(size: int, kind: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """Random, since zeros draw far less power. The values of their product are about 1."""
    left, right = (torch.randn(size, size, device=device) / size**0.25 for _ in range(2))
    return left.to(kind), right.to(kind)


def wrong_in_product(left: Tensor, right: Tensor, product: Tensor) -> int:
    rows = slice(None, None, CHECKED_ROW_STRIDE)
    expected = left[rows].cpu().float() @ right.cpu().float()
    tolerance = TOLERANCES[product.dtype]
    close = torch.isclose(product[rows].cpu().float(), expected, rtol=tolerance, atol=tolerance)
    return int(torch.count_nonzero(~close))


def random_words(mib: int, **placement: Any) -> Tensor:
    return torch.empty(mib * 2**18, dtype=torch.int32, **placement).random_()


def matmul(device: torch.device, options: argparse.Namespace) -> Figures:
    def measure(kind: torch.dtype) -> tuple[float, int]:
        left, right = factors(options.matrix, kind, device)
        product = torch.empty_like(left)
        rate = per_second(lambda: torch.mm(left, right, out=product), device, options.seconds)
        return rate * 2 * options.matrix**3 / TERA, wrong_in_product(left, right, product)

    tflops, wrong = measure(torch.float32)
    if device.type == "cpu":  # Most CPUs only emulate FP16.
        return {"fp32_tflops": tflops, "wrong_values": wrong}
    half_tflops, half_wrong = measure(torch.float16)
    return {"fp32_tflops": tflops, "fp16_tflops": half_tflops, "wrong_values": wrong + half_wrong}


def memory(device: torch.device, options: argparse.Namespace) -> Figures:
    source = random_words(options.mib, device=device)
    target = torch.zeros_like(source)
    rate = per_second(lambda: target.copy_(source), device, options.seconds)
    return {
        "memory_bandwidth_gb_s": rate * 2 * source.nbytes / GIGA,  # Read, and written.
        "wrong_values": int(differing(target, source)),
    }


def transfer(device: torch.device, options: argparse.Namespace) -> Figures:
    # From memory that is not pinned, the driver copies through a buffer, at the CPU's speed.
    pinned = device.type == "cuda"
    sent = random_words(options.mib, pin_memory=pinned)
    returned = torch.zeros(sent.shape, dtype=sent.dtype, pin_memory=pinned)
    held = torch.zeros_like(sent, device=device)
    there = per_second(lambda: held.copy_(sent, non_blocking=True), device, options.seconds)
    back = per_second(lambda: returned.copy_(held, non_blocking=True), device, options.seconds)
    return {
        "to_device_bandwidth_gb_s": there * sent.nbytes / GIGA,
        "to_host_bandwidth_gb_s": back * sent.nbytes / GIGA,
        "wrong_values": int(differing(returned, sent)),
    }


def sustained(device: torch.device, options: argparse.Namespace) -> Figures:
    """One product again and again: each must equal the first, which the CPU checks."""
    on_gpu = device.type == "cuda"
    left, right = factors(options.matrix, torch.float16 if on_gpu else torch.float32, device)
    first = torch.mm(left, right)
    wrong = torch.tensor(wrong_in_product(left, right, first), device=device)
    room = torch.cuda.mem_get_info(device)[0] * MEMORY_SHARE if on_gpu else options.mib * 2**20
    products = itertools.cycle(
        [torch.zeros_like(first) for _ in range(max(1, int(room // first.nbytes)))]
    )

    def step() -> None:
        wrong.add_(differing(torch.mm(left, right, out=next(products)), first))

    rate = per_second(step, device, options.seconds, distributed.group.WORLD)
    return {"sustained_tflops": rate * 2 * options.matrix**3 / TERA, "wrong_values": int(wrong)}


def reduce_among(
    ranks: list[int], device: torch.device, options: argparse.Namespace
) -> tuple[float, int]:
    """Bus bandwidth as nccl-tests defines it, and the wrong values. The other ranks wait."""
    rank, bandwidth, wrong = distributed.get_rank(), 0.0, 0
    clock = distributed.new_group(ranks)
    data = distributed.new_group(ranks, backend="nccl" if device.type == "cuda" else "gloo")
    if rank in ranks:
        # Small whole numbers, whose sums are exact in any order.
        pattern = (
            torch.arange(options.mib * 2**18, dtype=torch.int32, device=device) % 251
        ).float()
        values = pattern * (rank + 1)
        distributed.all_reduce(values, group=data)
        wrong = int(differing(values, pattern * sum(member + 1 for member in ranks)))
        values.zero_()  # Any other value would overflow, as the sums are summed again.
        rate = per_second(
            lambda: distributed.all_reduce(values, group=data), device, options.seconds, clock
        )
        wrong += int(torch.count_nonzero(values))
        bandwidth = rate * values.nbytes * 2 * (len(ranks) - 1) / len(ranks) / GIGA
    distributed.barrier()
    return bandwidth, wrong


def all_reduce(device: torch.device, options: argparse.Namespace) -> Figures:
    """Over all devices, and then between neighbours, since the whole hides which one is slow.

    A device's figure is the better of its two pairs: only a slow one is slow in both.
    """
    count = distributed.get_world_size()
    whole = reduce_among(list(range(count)), device, options)
    neighbours = [sorted([at, (at + 1) % count]) for at in range(count)] if count > 2 else []
    pairs = [reduce_among(ranks, device, options) for ranks in neighbours]
    return {
        "bus_bandwidth_gb_s": whole[0],
        "pair_bandwidth_gb_s": max(bandwidth for bandwidth, _ in pairs or [whole]),
        "wrong_values": sum(wrong for _, wrong in [whole, *pairs]),
    }


# Devices share a power supply, memory channels and PCIe switches, so these take turns.
IN_TURN = {"matmul": matmul, "memory": memory, "transfer": transfer}
TOGETHER = {"all-reduce": all_reduce, "sustained": sustained}


def stay_near(device: torch.device) -> None:
    """Keep to the GPU's own socket, or transfers would vary with where the process landed."""
    gpu = torch.cuda.get_device_properties(device)
    # Older releases of PyTorch give no address, and a container may lack the file or the CPUs.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        address = f"{gpu.pci_domain_id:04x}:{gpu.pci_bus_id:02x}:{gpu.pci_device_id:02x}.0"
        text = (SYSFS / "bus/pci/devices" / address / "local_cpus").read_text()
        mask = int(text.replace(",", ""), 16)
        os.sched_setaffinity(0, {cpu for cpu in os.sched_getaffinity(0) if mask >> cpu & 1})


def run_device(rank: int, count: int, store: str, options: argparse.Namespace) -> None:
    os.environ["LOCAL_RANK"] = str(rank)
    device = open_device(options.device)
    if device.type == "cuda":
        stay_near(device)
        # Partial sums in FP16 would be further from the CPU's result than the tolerance allows.
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    distributed.init_process_group(
        "gloo", store=distributed.FileStore(store, count), rank=rank, world_size=count
    )
    figures: Figures = {}
    for turn in range(count) if options.test in IN_TURN else [rank]:
        distributed.barrier()
        if turn == rank:
            with phase(f"{options.device}{rank}"):
                figures = (IN_TURN | TOGETHER)[options.test](device, options)
                whole = figures.pop("bus_bandwidth_gb_s", None)
                print(f"{options.device}{rank}:")
                report(**figures)
            if whole is not None and rank == 0:
                report(bus_bandwidth_gb_s=whole)
    distributed.barrier()
    distributed.destroy_process_group()


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
    return float(text)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--test", choices=[*IN_TURN, *TOGETHER], required=True)
    parser.add_argument("--seconds", type=seconds, required=True, help="timed, for each figure")
    parser.add_argument("--matrix", type=positive, required=True, help="rows and columns")
    parser.add_argument("--mib", type=positive, required=True, help="the size of a buffer")
    parser.add_argument("--cpu-processes", type=positive, default=2, help="in place of GPUs")
    add_device_option(parser)
    options = parser.parse_args()

    if options.device != "cpu" and not torch.cuda.is_available():
        open_device(options.device)  # It says why, unless `auto` may take the CPU.
        options.device = "cpu"
    options.device = "cpu" if options.device == "cpu" else "gpu"
    count = options.cpu_processes if options.device == "cpu" else torch.cuda.device_count()
    if options.test == "all-reduce" and count < 2:
        raise SystemExit(f"an all-reduce needs two devices, and there is {count}")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run_device, (count, f"{folder}/store", options), count)
    report(device=f"gpu ({torch.cuda.get_device_name(0)})" if options.device == "gpu" else "cpu")


if __name__ == "__main__":
    main()
