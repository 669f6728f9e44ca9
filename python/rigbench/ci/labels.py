"""Labels by which a job can ask for a host's GPUs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

RIGBENCH_LABEL = "rigbench"


def labels_for(gpu_names: Sequence[str], extra: Iterable[str]) -> list[str]:
    """Two "NVIDIA A100-SXM4-80GB" give gpu, gpu-count-2, gpu-a100 and gpu-a100-sxm4-80gb."""
    labels = [RIGBENCH_LABEL]
    if gpu_names:
        labels += ["gpu", f"gpu-count-{len(gpu_names)}"]
    for name in sorted(set(gpu_names)):
        words = re.findall(r"[a-z0-9]+", name.lower())
        words = [word for word in words if word not in ("nvidia", "tesla", "geforce")]
        if len(words) > 1 and re.fullmatch(r"[a-z]{1,2}\d+[a-z]?", words[0]):
            labels.append(f"gpu-{words[0]}")
        if words:
            labels.append("-".join(["gpu", *words]))
    return list(dict.fromkeys([*labels, *extra]))
