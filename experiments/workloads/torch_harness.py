"""Times training or inference steps of a PyTorch model, alone or under torchrun."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from protocol import LEARNING_RATE, SEED, report, time_steps
from torch import Tensor, distributed, nn

Batch = tuple[Tensor, ...]

DEVICE_FILES = Path("/dev")
SYSFS = Path(os.environ.get("RIGBENCH_SYSFS") or "/sys")


def labelled(shape: tuple[int, ...], classes: int) -> Callable[[int], Batch]:
    return lambda batch: (torch.rand(batch, *shape), torch.randint(classes, (batch,)))


def classify(model: nn.Module, batch: Batch) -> Tensor:
    """The model's scores for a batch whose last tensor holds the labels."""
    scores: Tensor = model(*batch[:-1])
    return scores


def cross_entropy(model: nn.Module, batch: Batch) -> Tensor:
    return nn.functional.cross_entropy(classify(model, batch).flatten(0, -2), batch[-1].flatten())


@dataclass
class Network:
    """A model, how to make up a batch for it, and what to compute from one."""

    model: nn.Module
    make_batch: Callable[[int], Batch]
    loss: Callable[[nn.Module, Batch], Tensor] = cross_entropy
    predict: Callable[[nn.Module, Batch], Any] = classify
    tokens_per_sample: int | None = None
    learning_rate: float = LEARNING_RATE


def expects_gpu() -> bool:
    """PyTorch can use a GPU, or ought to: it is built for a kind that the host shows."""
    if torch.cuda.is_available():
        return True
    if torch.version.hip:
        return shows_amd_card()
    return bool(torch.version.cuda) and shows_nvidia_gpu()


def hides_all(variable: str) -> bool:
    """A list is read up to its first invalid entry."""
    first = os.environ.get(variable, "0").split(",")[0].strip()
    return not (first.isdigit() or first.startswith(("GPU-", "MIG-")))


def shows_nvidia_gpu() -> bool:
    return not hides_all("CUDA_VISIBLE_DEVICES") and any(DEVICE_FILES.glob("nvidia[0-9]*"))


def shows_amd_card() -> bool:
    """A laptop's integrated GPU has no such file, and does not count."""
    cards = SYSFS.glob("class/drm/card*/device/mem_busy_percent")
    is_hidden = any(hides_all(f"{name}_VISIBLE_DEVICES") for name in ("ROCR", "HIP", "CUDA"))
    return not is_hidden and (DEVICE_FILES / "kfd").exists() and any(cards)


def gpu_advice() -> str:
    if shows_amd_card() and not shows_nvidia_gpu():
        if torch.version.hip:
            return "check `rigbench doctor`, and that this build's ROCm supports the GPU"
        return (
            "the host's GPU is AMD's, and this build has no ROCm. Run with --python and an "
            "environment that has one; or, to measure the CPU, give the workload `gpus: 0` and "
            "--device cpu"
        )
    if not torch.version.cuda:
        return "this build has no CUDA, so install one that has"
    return (
        f"check nvidia-smi, and that the driver suits this build's CUDA {torch.version.cuda}. "
        "CUDA 13 needs a Turing or later GPU (Ampere on arm64) and driver 580 or later, which "
        "`rigbench provision` installs once an older one is removed. To measure the CPU, give the "
        "workload `gpus: 0` and --device cpu"
    )


def open_device(wanted: str) -> torch.device:
    """Choose this process's device, and fix the settings that a timing depends on."""
    # Full FP32 with tuned convolutions and no denormals, as in the TensorFlow harness.
    torch.set_flush_denormal(True)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(SEED)

    # Falling back beside an unusable GPU would pass the CPU's figures off as that host's best.
    if wanted == "cpu" or (wanted == "auto" and not expects_gpu()):
        return torch.device("cpu")
    index = int(os.environ.get("LOCAL_RANK", "0"))
    if not torch.cuda.is_available() or index >= torch.cuda.device_count():
        raise SystemExit(
            f"asked for a GPU, but PyTorch {torch.__version__} can use none for process {index}: "
            + gpu_advice()
        )
    device = torch.device("cuda", index)
    try:
        torch.cuda.set_device(index)
        # A GPU that this build has no kernels for counts as available, until one is run.
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise SystemExit(
            f"asked for a GPU, but PyTorch {torch.__version__} cannot compute on GPU {index} "
            f"({cause}): {gpu_advice()}"
        ) from error
    return device


def device_of(model: nn.Module) -> str:
    """Where the weights really are."""
    device = next(model.parameters()).device
    return f"gpu ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def count_parameters(model: nn.Module) -> int:
    return sum(weights.numel() for weights in model.parameters())


def synchronise(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    if distributed.is_initialized():
        distributed.barrier()


def run(build: Callable[[], Network], options: argparse.Namespace) -> None:
    device = open_device(options.device)
    rank, processes = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    if options.batch % processes:
        raise SystemExit(f"a batch of {options.batch} does not split over {processes} processes")

    network = build()
    model = network.model.to(device).train(options.task == "train")
    # Every process makes the same batch and keeps its share: their number changes no result.
    share = [part.chunk(processes)[rank] for part in network.make_batch(options.batch)]
    if processes > 1:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        model = nn.parallel.DistributedDataParallel(model)

    def fetch() -> Batch:
        return tuple(part.to(device) for part in share)

    make_step = training_step if options.task == "train" else inference_step
    result = time_steps(
        make_step(network, model, fetch),
        lambda: synchronise(device),
        options,
        on_gpu=device.type == "cuda",
        tokens_per_sample=network.tokens_per_sample,
        reporting=os.environ.get("LOCAL_RANK", "0") == "0",
        node_batch=options.batch // processes * int(os.environ.get("LOCAL_WORLD_SIZE", "1")),
        first_node=rank == 0,
    )

    with torch.no_grad():
        loss = result if options.task == "train" else network.loss(model, fetch())
    if processes > 1:
        distributed.all_reduce(loss)
        distributed.destroy_process_group()
    if rank == 0:
        report(
            loss=loss.item() / processes,
            device=device_of(model),
            batch=options.batch,
            parameters=count_parameters(model),
        )


def training_step(
    network: Network, model: nn.Module, fetch: Callable[[], Batch]
) -> Callable[[], Any]:
    optimiser = torch.optim.SGD(model.parameters(), lr=network.learning_rate)

    def step() -> Tensor:
        optimiser.zero_grad()
        loss = network.loss(model, fetch())
        torch.autograd.backward(loss)
        optimiser.step()
        return loss.detach()

    return step


def inference_step(
    network: Network, model: nn.Module, fetch: Callable[[], Batch]
) -> Callable[[], Any]:
    def step() -> Any:
        with torch.no_grad():
            return network.predict(model, fetch())

    return step
