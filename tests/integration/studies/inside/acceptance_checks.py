"""Runs the acceptance study's tests at 10 steps a second, with one value spoilt in each."""

import argparse
import sys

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
