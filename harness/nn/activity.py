"""How many messages each neuron sends, with a gradient by which training can lower that."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Outcome(NamedTuple):
    """Of a batch. Activity is worked out only for those who ask."""

    scores: Tensor
    activity: Callable[[int], Tensor]
    """A smooth share of the neurons that send, by the number of a hidden layer."""
    messages: Callable[[int], Tensor]
    """Each neuron's mean for a sample, as (C, H, W), by the position of a source."""


def messages_sent(sent: Tensor, is_binary: bool) -> Tensor:
    """From (steps, samples, C, H, W), the mean for a sample as (C, H, W).

    A graded message costs the same at any size. Its channel's gradient is therefore that of a
    measure which no gain changes (Yang et al. 2020, DeepHoyer, arXiv 1908.09979).
    """
    samples = sent.shape[1]
    if is_binary:
        return sent.sum((0, 1)) / samples
    sizes = sent.float().abs()
    counts = torch.sign(sizes.detach()).sum((0, 1)) / samples
    if not sent.requires_grad:
        return counts
    over = (0, 1, 3, 4)
    evenness = sizes.sum(over).square() / sizes.square().sum(over).clamp(min=1e-12)
    change = (evenness - evenness.detach()) / evenness.detach().clamp(min=1)
    return counts * (1 + change)[:, None, None]
