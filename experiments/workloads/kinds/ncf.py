"""Neural collaborative filtering (NeuMF), with the users and films of MovieLens-20M."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch_harness import Batch, Network, classify

USERS, ITEMS = 138_493, 26_744


class NeuMF(nn.Module):
    def __init__(self, factors: int, widths: list[int]) -> None:
        super().__init__()
        self.user_factors = nn.Embedding(USERS, factors)
        self.item_factors = nn.Embedding(ITEMS, factors)
        self.user_features = nn.Embedding(USERS, widths[0] // 2)
        self.item_features = nn.Embedding(ITEMS, widths[0] // 2)
        self.perceptron = nn.Sequential()
        for layer in range(1, len(widths)):
            self.perceptron.extend(
                [nn.Linear(widths[layer - 1], widths[layer]), nn.ReLU(), nn.Dropout(0.5)]
            )
        self.score = nn.Linear(factors + widths[-1], 1)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        product = self.user_factors(users) * self.item_factors(items)
        features = torch.cat([self.user_features(users), self.item_features(items)], dim=1)
        scores: Tensor = self.score(torch.cat([product, self.perceptron(features)], dim=1))
        return scores.squeeze(1)


def make_batch(batch: int) -> Batch:
    liked = (torch.rand(batch) < 0.2).float()  # Four negatives for each positive.
    return torch.randint(USERS, (batch,)), torch.randint(ITEMS, (batch,)), liked


def loss(model: nn.Module, batch: Batch) -> Tensor:
    return nn.functional.binary_cross_entropy_with_logits(classify(model, batch), batch[-1])


def build(full: bool) -> Network:
    model = NeuMF(64, [256, 256, 128, 64]) if full else NeuMF(16, [64, 64, 32, 16])
    return Network(model, make_batch, loss)
