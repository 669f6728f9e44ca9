"""Runs the acceptance study's tests at 10 steps a second, with one value spoilt in each."""

import argparse
import os
import sys
from pathlib import Path

import torch

from rigbench import metric

sys.path.append("workloads")
import acceptance

CPU = torch.device("cpu")
OPTIONS = argparse.Namespace(matrix=128, mib=1, seconds=0.1)


def spoil(values):
    values.view(-1)[0] += 1
    return values


def per_second(step, *_):
    if test == "sustained":
        step()
        product = torch.mm
        torch.mm = lambda *factors, out: spoil(product(*factors, out=out))
        step()
        torch.mm = product
        step()
    else:
        calls.append(step())
        if test != "transfer" or len(calls) == 1:  # On the way there; it then comes back.
            spoil(calls[-1])
    return 10


acceptance.per_second = per_second
for test in ("matmul", "memory", "transfer", "sustained"):
    calls = []
    for name, value in getattr(acceptance, test)(CPU, OPTIONS).items():
        metric(f"{test}.{name}", value)

left, right = acceptance.factors(512, torch.float16, CPU)
metric("sound_fp16.wrong_values", acceptance.wrong_in_product(left, right, left @ right))

acceptance.SYSFS, near = Path("sys"), max(os.sched_getaffinity(0))
(card := acceptance.SYSFS / "bus/pci/devices/0001:1b:00.0").mkdir(parents=True)
(card / "local_cpus").write_text(f"00000000,{1 << near:08x}\n")
gpu = argparse.Namespace(pci_domain_id=1, pci_bus_id=27, pci_device_id=0)
torch.cuda.get_device_properties = lambda _: gpu
acceptance.stay_near(CPU)
metric("stays_near", os.sched_getaffinity(0) == {near})
