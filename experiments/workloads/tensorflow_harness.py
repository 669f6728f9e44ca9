"""Times training or inference steps of a Keras classifier on TensorFlow."""

from __future__ import annotations

import argparse
import os
import platform
from collections.abc import Callable
from dataclasses import dataclass

import keras
import tensorflow as tf
from protocol import LEARNING_RATE, SEED, report, time_steps

Batch = tuple[tf.Tensor, tf.Tensor]


@dataclass
class Network:
    """A model, and how to make up a batch of inputs and labels for it."""

    model: keras.Model
    make_batch: Callable[[int], Batch]
    tokens_per_sample: int | None = None


def gpu_advice() -> str:
    if os.path.exists("/dev/kfd") and not os.path.exists("/dev/nvidiactl"):
        return "an AMD GPU needs a build with ROCm, so name such an environment with --python"
    if tf.test.is_built_with_cuda():
        return "check nvidia-smi, and that the driver suits this build's CUDA"
    if platform.machine() == "aarch64":
        return (
            "its build for arm64 has no CUDA. "
            "To leave it out, add --only pytorch-train --only pytorch-infer"
        )
    return "this build has no CUDA, so give the workload `pip: tensorflow[and-cuda]`"


def open_device(wanted: str) -> None:
    """Leave TensorFlow one GPU or none, and fix the settings that a timing depends on."""
    if keras.backend.backend() != "tensorflow":
        raise SystemExit(f"Keras runs on {keras.backend.backend()}: set KERAS_BACKEND=tensorflow")
    gpus = [] if wanted == "cpu" else tf.config.list_physical_devices("GPU")[:1]
    if wanted == "gpu" and not gpus:
        raise SystemExit(
            f"asked for a GPU, but TensorFlow {tf.__version__} can use none: {gpu_advice()}"
        )
    tf.config.set_visible_devices(gpus, "GPU")
    for gpu in gpus:
        # Otherwise it takes all the memory, and the peak says nothing about the model.
        tf.config.experimental.set_memory_growth(gpu, True)
    tf.config.experimental.enable_tensor_float_32_execution(False)
    keras.utils.set_random_seed(SEED)


def device_of(model: keras.Model) -> str:
    """Where the weights really are."""
    if tf.DeviceSpec.from_string(model.trainable_weights[0].value.device).device_type != "GPU":
        return "cpu"
    details = tf.config.experimental.get_device_details(tf.config.get_visible_devices("GPU")[0])
    return f"gpu ({details.get('device_name', 'unnamed')})"


def count_parameters(model: keras.Model) -> int:
    return sum(int(tf.size(weights)) for weights in model.trainable_weights)


def cross_entropy(scores: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, scores))


def run(build: Callable[[], Network], options: argparse.Namespace) -> None:
    open_device(options.device)
    network = build()
    model = network.model
    optimiser = keras.optimizers.SGD(LEARNING_RATE)
    # The batch stays in main memory, so that each step copies it as in the PyTorch harness.
    with tf.device("CPU"):
        batch = network.make_batch(options.batch)

    def train(inputs: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = cross_entropy(model(inputs, training=True), labels)
        optimiser.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    def infer(inputs: tf.Tensor, _labels: tf.Tensor) -> tf.Tensor:
        return model(inputs, training=False)

    step = tf.function(train if options.task == "train" else infer, autograph=False)
    result = time_steps(
        lambda: step(*batch),
        tf.test.experimental.sync_devices,
        options,
        on_gpu=bool(tf.config.get_visible_devices("GPU")),
        tokens_per_sample=network.tokens_per_sample,
    )
    report(
        loss=float(result if options.task == "train" else cross_entropy(result, batch[1])),
        device=device_of(model),
        batch=options.batch,
        parameters=count_parameters(model),
    )
