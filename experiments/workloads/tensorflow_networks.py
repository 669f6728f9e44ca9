"""The networks of guolinke/deep-learning-benchmarks in Keras, layer for layer as in PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import keras
import tensorflow as tf
from keras import layers
from protocol import step_options
from tensorflow_harness import Batch, Network, run

VOCABULARY = 10_000


def classifier(model: keras.Model) -> Network:
    def make_batch(batch: int) -> Batch:
        inputs = tf.random.uniform((batch, *model.input_shape[1:]))
        return inputs, tf.random.uniform((batch,), maxval=1000, dtype=tf.int64)

    return Network(model, make_batch)


def fcn(hidden_layers: int) -> Network:
    hidden = [layers.Dense(2048, activation="sigmoid") for _ in range(hidden_layers)]
    return classifier(keras.Sequential([keras.Input((512,)), *hidden, layers.Dense(1000)]))


def alexnet() -> Network:
    convolution = partial(layers.Conv2D, activation="relu", padding="same")
    stack = [
        keras.Input((224, 224, 3)),
        layers.ZeroPadding2D(2),
        convolution(96, 11, strides=4, padding="valid"),
        layers.MaxPool2D(3, 2),
        convolution(256, 5),
        layers.MaxPool2D(3, 2),
        convolution(384, 3),
        convolution(384, 3),
        convolution(256, 3),
        layers.MaxPool2D(3, 2),
        layers.Flatten(),
        layers.Dense(4096, activation="relu"),
        layers.Dense(4096, activation="relu"),
        layers.Dense(1000),
    ]
    return classifier(keras.Sequential(stack))


def resnet50() -> Network:
    # Keras gives each convolution a bias, which the published network does not have.
    def without_bias(layer: keras.Layer) -> keras.Layer:
        if isinstance(layer, layers.Conv2D):
            return layers.Conv2D.from_config({**layer.get_config(), "use_bias": False})
        return layer

    model = keras.applications.ResNet50(weights=None, classifier_activation=None)
    return classifier(keras.models.clone_model(model, clone_function=without_bias))


def lstm(length: int) -> Network:
    def make_batch(batch: int) -> Batch:
        words = tf.random.uniform((2, batch, length), maxval=VOCABULARY, dtype=tf.int64)
        return words[0], words[1]

    stack = [
        keras.Input((length,), dtype="int64"),
        layers.Embedding(VOCABULARY, 256),
        layers.LSTM(256, return_sequences=True),
        layers.LSTM(256, return_sequences=True),
        layers.Dense(VOCABULARY),
    ]
    return Network(keras.Sequential(stack), make_batch, tokens_per_sample=length)


NETWORKS: dict[str, Callable[[], Network]] = {
    "fcn5": partial(fcn, 3),
    "fcn8": partial(fcn, 6),
    "alexnet": alexnet,
    "resnet50": resnet50,
    "lstm32": partial(lstm, 32),
    "lstm64": partial(lstm, 64),
}

if __name__ == "__main__":
    options = step_options(NETWORKS).parse_args()
    run(NETWORKS[options.model], options)
