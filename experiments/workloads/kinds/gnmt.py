"""GNMT v2: four LSTM layers to encode and four to decode, with normalised additive attention."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch_harness import Batch, Network


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)
        self.direction = nn.Parameter(torch.randn(width))
        self.gain = nn.Parameter(torch.tensor(width**-0.5))

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """`keys` have been through `self.key`, which a translation needs to do only once."""
        pairs = torch.tanh(self.query(queries).unsqueeze(2) + keys.unsqueeze(1))
        scores: Tensor = pairs @ (self.gain * self.direction / self.direction.norm())
        return scores.softmax(dim=2) @ values


class GNMT(nn.Module):
    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()

        def lstm(inputs: int, bidirectional: bool = False) -> nn.LSTM:
            return nn.LSTM(inputs, width, batch_first=True, bidirectional=bidirectional)

        self.embed = nn.Embedding(vocabulary, width)  # Shared by both languages.
        self.dropout = nn.Dropout(0.2)
        self.encoder = nn.ModuleList([lstm(width, True), lstm(2 * width), lstm(width), lstm(width)])
        self.decoder = nn.ModuleList([lstm(width), *(lstm(2 * width) for _ in range(3))])
        self.attention = Attention(width)
        self.score = nn.Linear(width, vocabulary)

    def encode(self, source: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.embed(source)
        for depth, layer in enumerate(self.encoder):
            output = layer(self.dropout(hidden))[0]
            hidden = output + hidden if depth >= 2 else output
        return self.attention.key(hidden), hidden

    def decode(self, words: Tensor, encoded: tuple[Tensor, Tensor], states: list[Any]) -> Tensor:
        """Scores for the word after each of `words`. Advances each layer's state in `states`."""
        hidden, states[0] = self.decoder[0](self.dropout(self.embed(words)), states[0])
        context = self.attention(hidden, *encoded)
        for depth in range(1, len(self.decoder)):
            inputs = self.dropout(torch.cat([hidden, context], dim=2))
            output, states[depth] = self.decoder[depth](inputs, states[depth])
            hidden = output + hidden if depth >= 2 else output
        scores: Tensor = self.score(hidden)
        return scores

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        return self.decode(target, self.encode(source), [None] * len(self.decoder))

    def translate(self, source: Tensor, first_word: Tensor) -> Tensor:
        """Greedy decoding, a word at a time, to the length of the source."""
        encoded, states, words = self.encode(source), [None] * len(self.decoder), [first_word]
        for _ in range(source.shape[1]):
            words.append(self.decode(words[-1], encoded, states).argmax(dim=2))
        return torch.cat(words[1:], dim=1)


def build(full: bool) -> Network:
    vocabulary, width, length = (32_320, 1024, 50) if full else (8_000, 256, 25)
    gnmt = GNMT(vocabulary, width)

    def make_batch(batch: int) -> Batch:
        source, target, next_words = torch.randint(vocabulary, (3, batch, length))
        return source, target, next_words

    def predict(_model: nn.Module, batch: Batch) -> Tensor:
        return gnmt.translate(batch[0], batch[1][:, :1])

    return Network(gnmt, make_batch, predict=predict, tokens_per_sample=length)
