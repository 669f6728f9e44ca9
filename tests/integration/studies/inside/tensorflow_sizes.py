"""Runs as a workload in the TensorFlow environment, and reports what each network is made of."""

import math

from keras import layers
from tensorflow_harness import count_parameters
from tensorflow_networks import NETWORKS

from rigbench import metric


def multiplications(model):
    """For one sample, in the dense and convolution layers."""
    return sum(
        math.prod(layer.output.shape[1:]) * math.prod(layer.kernel.shape[:-1])
        for layer in model.layers
        if isinstance(layer, (layers.Dense, layers.Conv2D))
    )


for name, build in NETWORKS.items():
    model = build().model
    metric(f"{name}_parameters", count_parameters(model))
    metric(f"{name}_multiplications", multiplications(model))
