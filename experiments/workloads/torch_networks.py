"""The networks of guolinke/deep-learning-benchmarks in PyTorch, and a small ResNet."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from protocol import step_options
from torch import Tensor, nn
from torch_harness import Batch, Network, labelled, run


def fcn(hidden_layers: int) -> Network:
    layers: list[nn.Module] = []
    for inputs in [512] + [2048] * (hidden_layers - 1):
        layers += [nn.Linear(inputs, 2048), nn.Sigmoid()]
    return Network(nn.Sequential(*layers, nn.Linear(2048, 1000)), labelled((512,), 1000))


def alexnet() -> Network:
    # torchvision's AlexNet is a later, narrower one.
    def convolution(inputs: int, outputs: int, size: int, stride: int, pad: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, pad), nn.ReLU(inplace=True))

    model = nn.Sequential(
        convolution(3, 96, 11, 4, 2),
        nn.MaxPool2d(3, 2),
        convolution(96, 256, 5, 1, 2),
        nn.MaxPool2d(3, 2),
        convolution(256, 384, 3, 1, 1),
        convolution(384, 384, 3, 1, 1),
        convolution(384, 256, 3, 1, 1),
        nn.MaxPool2d(3, 2),
        nn.Flatten(),
        nn.Linear(9216, 4096),
        nn.ReLU(inplace=True),
        nn.Linear(4096, 4096),
        nn.ReLU(inplace=True),
        nn.Linear(4096, 1000),
    )
    return Network(model, labelled((3, 224, 224), 1000))


class ResNet50(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # Imported here so that the other networks need only torch.
        from transformers import ResNetConfig, ResNetForImageClassification

        # The original network, as in Keras. torchvision's v1.5 strides a layer later: it has
        # the same parameters and does more arithmetic.
        config = ResNetConfig(num_labels=1000, downsample_in_bottleneck=True)
        self.body = ResNetForImageClassification(config)

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.body(images).logits
        return scores


class LanguageModel(nn.Module):
    VOCABULARY = 10_000

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(self.VOCABULARY, 256)
        self.lstm = nn.LSTM(256, 256, num_layers=2, batch_first=True)
        self.score = nn.Linear(256, self.VOCABULARY)

    def forward(self, words: Tensor) -> Tensor:
        scores: Tensor = self.score(self.lstm(self.embed(words))[0])
        return scores


def lstm(length: int) -> Network:
    def make_batch(batch: int) -> Batch:
        words, next_words = torch.randint(LanguageModel.VOCABULARY, (2, batch, length))
        return words, next_words

    return Network(LanguageModel(), make_batch, tokens_per_sample=length)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.residual = nn.Sequential(
            normalised_convolution(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            normalised_convolution(outputs, outputs, 3, 1),
        )
        self.shortcut = (
            nn.Identity() if stride == 1 else normalised_convolution(inputs, outputs, 1, stride)
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(self.residual(features) + self.shortcut(features))


def normalised_convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


def resnet20(channels: int = 3) -> nn.Module:
    """The 20-layer ResNet for small images of ten classes."""
    widths = [16] * 4 + [32] * 3 + [64] * 3
    return nn.Sequential(
        normalised_convolution(channels, 16, 3, 1),
        nn.ReLU(inplace=True),
        *(ResidualBlock(widths[block], widths[block + 1]) for block in range(9)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    )


NETWORKS: dict[str, Callable[[], Network]] = {
    "fcn5": partial(fcn, 3),
    "fcn8": partial(fcn, 6),
    "alexnet": alexnet,
    "resnet50": lambda: Network(ResNet50(), labelled((3, 224, 224), 1000)),
    "lstm32": partial(lstm, 32),
    "lstm64": partial(lstm, 64),
    "resnet20": lambda: Network(resnet20(), labelled((3, 32, 32), 10)),
}

if __name__ == "__main__":
    options = step_options(NETWORKS).parse_args()
    run(NETWORKS[options.model], options)
