"""A workload of matrix products: load.py DEVICE SECONDS [REST_SECONDS]

Its phase `load` has a rest before it and two after. The phase `steady` is the end of that load.
"""

import sys
import time

import torch

from rigbench import phase


def main(device, seconds, rest_s=0):
    on_gpu = device == "gpu"
    # Zeros would draw less power than real data.
    if on_gpu:
        matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.float16)
    else:
        matrix = torch.randn(256, 256)

    def multiply(until):
        while True:
            for _ in range(4):
                torch.mm(matrix, matrix)
            if on_gpu:
                torch.cuda.synchronize()
            if time.monotonic() >= until:
                return

    multiply(0)  # Loads the kernels.
    print("ready", flush=True)
    time.sleep(rest_s)
    with phase("load"):
        began = time.monotonic()
        multiply(began + rest_s)
        with phase("steady"):
            multiply(began + seconds)
    time.sleep(2 * rest_s)


if __name__ == "__main__":
    main(sys.argv[1], *map(float, sys.argv[2:]))
