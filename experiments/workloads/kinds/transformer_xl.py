"""Transformer-XL: relative attention over a segment and the memory of the one before it."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch_harness import Batch, Network

HEAD_WIDTH = 64


class Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.position = nn.Linear(width, width, bias=False)
        self.merge = nn.Linear(width, width, bias=False)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 4 * width), nn.ReLU(), nn.Dropout(0.1), nn.Linear(4 * width, width)
        )
        self.dropout = nn.Dropout(0.1)
        self.attention_norm = nn.LayerNorm(width)
        self.output_norm = nn.LayerNorm(width)

    def forward(
        self, hidden: Tensor, memory: Tensor, waves: Tensor, distance: Tensor, biases: Tensor
    ) -> Tensor:
        def heads(features: Tensor) -> Tensor:
            return features.reshape(*features.shape[:-1], -1, HEAD_WIDTH).transpose(-3, -2)

        query = heads(self.query(hidden))
        key, value = map(heads, self.key_value(torch.cat([memory, hidden], dim=1)).chunk(2, dim=2))
        by_content = (query + biases[0]) @ key.mT
        by_distance = (query + biases[1]) @ heads(self.position(waves)).mT
        scores = by_content + by_distance.gather(3, distance.clamp(min=0).expand_as(by_content))
        weights = (scores * HEAD_WIDTH**-0.5).masked_fill(distance < 0, -torch.inf).softmax(dim=3)
        attended = self.merge((weights @ value).transpose(1, 2).flatten(2))

        hidden = self.attention_norm(hidden + self.dropout(attended))
        output: Tensor = self.output_norm(hidden + self.dropout(self.feed_forward(hidden)))
        return output


class TransformerXL(nn.Module):
    def __init__(self, vocabulary: int, cutoffs: list[int], width: int, depth: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary, width)
        nn.init.normal_(self.embed.weight, std=0.02)
        self.layers = nn.ModuleList(Layer(width) for _ in range(depth))
        self.biases = nn.Parameter(torch.zeros(2, width // HEAD_WIDTH, 1, HEAD_WIDTH))
        # An adaptive softmax. PyTorch's own cannot share its weights with the embedding.
        self.edges = [0, *cutoffs, vocabulary]
        self.word_bias = nn.Parameter(torch.zeros(vocabulary))
        self.cluster = nn.Linear(width, len(cutoffs))
        self.memories: list[Tensor] = []

    def forward(self, words: Tensor, next_words: Tensor) -> Tensor:
        """The mean negative log-likelihood of `next_words`."""
        length, width = words.shape[1], self.embed.embedding_dim
        hidden = self.embed(words) * width**0.5
        # A memory of zeros makes the first segment cost what every later one does.
        self.memories = self.memories or [torch.zeros_like(hidden) for _ in self.layers]

        places = torch.arange(2 * length, device=words.device)
        distance = places[length:, None] - places
        angles = places[:, None] / 10_000 ** (
            torch.arange(0, width, 2, device=words.device) / width
        )
        waves = torch.cat([angles.sin(), angles.cos()], dim=1)
        for depth, layer in enumerate(self.layers):
            memory, self.memories[depth] = self.memories[depth], hidden.detach()
            hidden = layer(hidden, memory, waves, distance, self.biases)
        return self.surprise(hidden.flatten(0, 1), next_words.flatten())

    def surprise(self, hidden: Tensor, words: Tensor) -> Tensor:
        def scores(rows: Tensor, cluster: int) -> Tensor:
            span = slice(self.edges[cluster], self.edges[cluster + 1])
            return nn.functional.linear(rows, self.embed.weight[span], self.word_bias[span])

        total, head_targets = hidden.new_zeros(()), words
        for cluster in range(1, len(self.edges) - 1):
            inside = (words >= self.edges[cluster]) & (words < self.edges[cluster + 1])
            head_targets = head_targets.masked_fill(inside, self.edges[1] + cluster - 1)
            targets = words[inside] - self.edges[cluster]
            total += nn.functional.cross_entropy(
                scores(hidden[inside], cluster), targets, reduction="sum"
            )
        head = torch.cat([scores(hidden, 0), self.cluster(hidden)], dim=1)
        return total / len(words) + nn.functional.cross_entropy(head, head_targets)


def likelihood(model: nn.Module, batch: Batch) -> Tensor:
    loss: Tensor = model(*batch)
    return loss


def build(full: bool) -> Network:
    if full:
        model, length = TransformerXL(267_735, [19_997, 39_997, 199_997], 512, 16), 192
    else:
        model, length = TransformerXL(26_000, [2_000, 4_000, 20_000], 256, 4), 64

    def make_batch(batch: int) -> Batch:
        # Zipf's law, as in text: an adaptive softmax costs less the commoner the words are.
        ranks = model.embed.num_embeddings ** torch.rand(batch, length + 1)
        words = ranks.long() - 1
        return words[:, :-1], words[:, 1:]

    return Network(model, make_batch, likelihood, likelihood, tokens_per_sample=length)
