"""The six kinds of model in the Green AI study, in PyTorch on synthetic data."""

from __future__ import annotations

from collections.abc import Callable

from kinds import gnmt, ncf, transformer_xl, vision
from protocol import step_options
from torch_harness import Network, run

KINDS: dict[str, Callable[[bool], Network]] = {
    "ncf": ncf.build,
    "gnmt": gnmt.build,
    "transformer_xl": transformer_xl.build,
    "resnet50": vision.resnet50,
    "ssd": vision.ssd,
    "mask_rcnn": vision.mask_rcnn,
}

if __name__ == "__main__":
    parser = step_options(KINDS)
    parser.add_argument("--size", choices=["small", "full"], required=True)
    options = parser.parse_args()
    run(lambda: KINDS[options.model](options.size == "full"), options)
