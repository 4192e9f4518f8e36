"""Each sample's gradient for a few weights of every connection, from one backward pass."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from harness.graph import Conv, Graph, Synapse
from harness.nn.one_step import OneStepNetwork, Trace, weighted
from harness.nn.temporal.steps import Series
from harness.nn.temporal.trainable import TemporalNetwork


def forward(chain: Graph, weights: Sequence[Tensor], inputs: Tensor) -> Trace:
    """What each layer gets from the one before, and each layer's sums, with no biases."""
    return OneStepNetwork.untrained(chain, weights).trace(inputs)


def sample_gradients(
    graph: Graph, weights: Sequence[Tensor], chosen: Sequence[Tensor], inputs: Tensor
) -> list[Tensor]:
    """For each weight tensor, (samples, chosen weights): the gradient of the summed outputs.

    `chosen` has a row of indices into the tensor for each weight. Samples do not interact, so the
    gradient that reaches a layer's sums is already per sample, and a weight's gradient is its
    product with the inputs under that tap. No weight-gradient convolution is needed.
    """
    network = OneStepNetwork.untrained(graph, weights)
    for population in network.populations:
        population.register_forward_hook(lambda _, __, sums: sums.requires_grad_())
    with torch.enable_grad():
        messages, sums = network.trace(inputs)
        gradients = torch.autograd.grad(sums[-1].sum(), sums)
    connections = (
        (connection.synapse, messages[connection.source + 1].detach(), gradient)
        for layer, gradient in zip(graph.layers, gradients, strict=True)
        for connection in weighted(layer)
    )
    return [_weight_gradients(rows, *each) for rows, each in zip(chosen, connections, strict=True)]


def gradients_through_time(
    model: TemporalNetwork, chosen: Sequence[Tensor], series: Series
) -> list[Tensor]:
    """The same for recordings, whose outputs span all T steps. Each takes a backward pass."""
    weights = [weight for layer in (*model.hidden, model.output) for weight in layer.weights]
    samples = []
    for values, length in zip(*series, strict=True):
        with torch.enable_grad():
            scores = model.outcome(Series(values[None], length[None])).scores
            whole = torch.autograd.grad(scores.sum(), weights)
        samples.append([each[rows.unbind(1)] for each, rows in zip(whole, chosen, strict=True)])
    return [torch.stack(layer) for layer in zip(*samples, strict=True)]


def _weight_gradients(chosen: Tensor, synapse: Synapse, inputs: Tensor, gradient: Tensor) -> Tensor:
    if not isinstance(synapse, Conv):
        return gradient[:, chosen[:, 0]] * inputs.flatten(1)[:, chosen[:, 1]]
    target, source, row, column = chosen.unbind(1)
    outputs, inputs_per_group, kernel, _ = synapse.weight.shape
    source = source + target // (outputs // synapse.groups) * inputs_per_group
    padded = functional.pad(inputs.contiguous(), [synapse.padding[0]] * 4)
    windows = padded.unfold(2, kernel, synapse.stride[0]).unfold(3, kernel, synapse.stride[1])
    under_taps = windows.permute(0, 1, 4, 5, 2, 3)[:, source, row, column]
    return under_taps.mul_(gradient.contiguous().index_select(1, target)).sum((2, 3))
