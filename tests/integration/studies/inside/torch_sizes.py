"""Runs as a workload in the PyTorch environment, and reports what each network is made of."""

import torch
from kinds import gnmt, ncf, transformer_xl
from torch import nn
from torch_harness import count_parameters
from torch_networks import NETWORKS

from rigbench import metric


def multiplications(network):
    """For one sample, in the dense and convolution layers."""
    counts = []
    for layer in network.model.modules():
        if isinstance(layer, (nn.Linear, nn.Conv2d)):
            layer.register_forward_hook(
                lambda layer, _, output: counts.append(output.numel() * layer.weight[0].numel())
            )
    network.predict(network.model.eval(), network.make_batch(1))
    return sum(counts)


def gnmt_translates_as_it_trains():
    network = gnmt.build(full=False)
    model, (source, target, _) = network.model.double().eval(), network.make_batch(2)
    words = model.translate(source, target[:, :1])
    fed_back = torch.cat([target[:, :1], words[:, :-1]], dim=1)
    assert torch.equal(model(source, fed_back).argmax(dim=2), words)


def transformer_xl_is_a_language_model():
    model = transformer_xl.TransformerXL(12, [3, 6, 9], 64, 2).eval()
    hidden = torch.randn(1, 64)
    total = sum((-model.surprise(hidden, torch.tensor([word]))).exp() for word in range(12))
    assert abs(total - 1) < 1e-5, "its probabilities add up to one"

    def remembered(*segments):
        model.memories = []
        for words in segments:
            model(torch.tensor([words]), torch.tensor([words]))
        return model.memories[-1][0]

    first, changed = remembered([1, 2, 3]), remembered([1, 2, 4])
    assert torch.allclose(first[:2], changed[:2]), "no word sees a later one"
    assert not torch.allclose(first, remembered([7, 8, 9], [1, 2, 3])), "it uses its memory"


with torch.no_grad():
    for name, build in NETWORKS.items():
        network = build()
        metric(f"{name}_parameters", count_parameters(network.model))
        metric(f"{name}_multiplications", multiplications(network))
    with torch.device("meta"):
        for kind in (ncf, gnmt, transformer_xl):
            name = kind.__name__.removeprefix("kinds.")
            metric(f"{name}_parameters", count_parameters(kind.build(full=True).model))
    gnmt_translates_as_it_trains()
    transformer_xl_is_a_language_model()
