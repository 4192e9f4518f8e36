"""The chip's energy as a function with a gradient, and pruning by the loss for each joule saved.

The loss from removing a weight or a channel is taken to be the mean square of its share of the
gradient (Theis et al. 2018, arXiv 1801.05787). Each channel has a gate, and the device's own
cost is in the loss, as in MorphNet (Gordon et al. 2018, arXiv 1711.06798).
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from harness.graph import INPUT, Connection, Dense, Graph, Layer, Network
from harness.graph.channels import Family, families, is_channelwise, with_channels

_MEMORY = 0.05  # The share of a running mean that each batch takes.
_MOST_CHANNELS_AT_ONCE = 0.1


class LayerPrice(NamedTuple):
    """What one more of each adds to a sample's energy, the chip's waiting included."""

    synop_j: float
    message_j: float
    """Of a message that arrives, however many of the layer's cores it reaches."""
    neuron_j: float
    """Over all of a sample's steps."""


class Prunable(Protocol):
    @property
    def weight(self) -> Tensor: ...

    @property
    def kept(self) -> Tensor:
        """0 where a weight is pruned."""


Place = tuple[int, int]
"""A layer's position, and the number of one of its connections."""


class _Link:
    """A connection, with what its weights cost and what they are worth."""

    def __init__(
        self, graph: Graph, place: Place, tuned: Prunable | None, device: torch.device
    ) -> None:
        layer = graph.layers[place[0]]
        connection, self.tuned = layer.connections[place[1]], tuned
        self.position, self.source, self.synapse = place[0], connection.source, connection.synapse
        self.channels, *plane = graph.shape_of(self.source)
        # The share of a kernel's taps that a message meets.
        self._reach = math.prod(layer.shape[1:]) / math.prod(plane)
        self.kept = (
            tuned.kept if tuned else torch.tensor(self.synapse.weight != 0).float().to(device)
        )
        self.worth = torch.zeros_like(self.kept)
        self.channel_worth = self.kept.new_zeros(self.channels)
        if self.tuned:
            self.tuned.weight.register_post_accumulate_grad_hook(self._see_gradient)

    @torch.no_grad()
    def _see_gradient(self, weight: Tensor) -> None:
        assert weight.grad is not None
        change = weight * weight.grad
        self.worth.lerp_(change.square(), _MEMORY)
        self.channel_worth.lerp_(self.by_channel(change).square(), _MEMORY)

    def by_input(self, values: Tensor) -> Tensor:
        """Of one value for each weight, the sum for each input of a matrix, or each channel."""
        if isinstance(self.synapse, Dense):
            return values.sum(0)
        return values.sum((2, 3)).view(self.synapse.groups, -1, values.shape[1]).sum(1).flatten()

    def by_channel(self, values: Tensor) -> Tensor:
        return self.by_input(values).view(self.channels, -1).sum(1)

    def uses(self, activity: Tensor) -> Tensor:
        """For each of `by_input`, the operations of one weight in a sample."""
        if isinstance(self.synapse, Dense):
            return activity.flatten()
        return activity.sum((1, 2)) * self._reach

    def by_weight(self, by_input: Tensor) -> Tensor:
        if isinstance(self.synapse, Dense):
            return by_input.expand_as(self.kept)
        groups = self.synapse.groups
        rows = by_input.view(groups, -1).repeat_interleave(len(self.kept) // groups, 0)
        return rows[:, :, None, None].expand_as(self.kept)

    def close_inputs(self, gate: Tensor) -> None:
        repeats = self.synapse.fan_in // len(gate) if isinstance(self.synapse, Dense) else 1
        self.kept.mul_(self.by_weight(gate.repeat_interleave(repeats)))

    def close_outputs(self, gate: Tensor) -> None:
        self.kept.mul_(gate.view(-1, *[1] * (self.kept.dim() - 1)))


@dataclass(frozen=True)
class _Offer:
    """Parts that could be removed, and a way to remove some."""

    losses: Tensor
    savings_j: Tensor
    remove: Callable[[Tensor], None]


class Pruner:
    """What it keeps changes in place, so that a captured step and a checkpoint can follow it."""

    def __init__(
        self, graph: Graph, tuned: Mapping[Place, Prunable], prices: Sequence[LayerPrice]
    ) -> None:
        self._graph, self._prices = graph, prices
        device = next(iter(tuned.values())).kept.device
        self._links = [
            _Link(graph, (position, number), tuned.get((position, number)), device)
            for position, layer in enumerate(graph.layers)
            for number in range(len(layer.connections))
        ]
        sources = range(INPUT, len(graph.layers))
        self._gates = {s: torch.ones(graph.shape_of(s)[0], device=device) for s in sources}
        self._families = [f for f in families(graph) if self._can_close(f)]
        read = sorted({link.source for link in self._links})
        self._activity = {s: torch.zeros(graph.shape_of(s), device=device) for s in read}
        """A running mean, by source."""
        self._memory = torch.ones((), device=device)  # The first batch is taken whole.
        self._weights = [link.by_input(link.kept) for link in self._links]
        self.by_weights_j = self.by_channels_j = 0.0
        """What has been saved so far."""

    def state(self) -> dict[str, Tensor]:
        state = {f"gate.{source}": gate for source, gate in self._gates.items()}
        state |= {f"activity.{source}": seen for source, seen in self._activity.items()}
        for number, (link, weights) in enumerate(zip(self._links, self._weights, strict=True)):
            own = {"kept": link.kept, "worth": link.worth, "channel_worth": link.channel_worth}
            state |= {f"{name}.{number}": held for name, held in (own | {"count": weights}).items()}
        return state | {"memory": self._memory}

    def _readers(self, family: Family) -> list[_Link]:
        """Those in which its channels mix with others."""
        leaving = (link for link in self._links if link.source in family.positions)
        return [link for link in leaving if not is_channelwise(link.synapse)]

    def _can_close(self, family: Family) -> bool:
        return all(link.tuned or not link.kept.any() for link in self._readers(family))

    def _count_weights(self) -> None:
        for link, weights in zip(self._links, self._weights, strict=True):
            weights.copy_(link.by_input(link.kept))

    def see(self, activity_of: Callable[[int], Tensor]) -> Tensor:
        """The energy of a batch's samples in joules, less all that no pruning can save."""
        activity = {source: activity_of(source) for source in self._activity}
        for source, found in activity.items():
            self._activity[source].lerp_(found.detach(), self._memory)
        self._memory.fill_(_MEMORY)
        return self._energy_j(activity)

    @property
    def energy_j(self) -> float:
        """The same over the recent batches."""
        return float(self._energy_j(self._activity))

    def _energy_j(self, activity: dict[int, Tensor]) -> Tensor:
        parts = [self._neurons_j(position).sum() for position in range(len(self._prices))]
        for link, weights in zip(self._links, self._weights, strict=True):
            parts.append(self._by_channel_j(link, weights, activity[link.source]).sum())
        return torch.stack(parts).sum()

    def _neurons_j(self, position: int) -> Tensor:
        places = math.prod(self._graph.shape_of(position)[1:])
        return self._gates[position] * places * self._prices[position].neuron_j

    def _by_channel_j(self, link: _Link, weights: Tensor, activity: Tensor) -> Tensor:
        price = self._prices[link.position]
        synops = (link.uses(activity) * weights).view(link.channels, -1).sum(1)
        messages = activity.sum((1, 2)) * self._gates[link.source]
        return price.synop_j * synops + price.message_j * messages

    @torch.no_grad()
    def prune(
        self, saving_j: float, most_loss_per_j: float = math.inf, batch_size: int = 1
    ) -> None:
        """Remove whatever loses least for what it saves, until about so much is saved."""
        # Half a sample's squared gradient is its loss, and a batch's mean has less by its size.
        most_worth_per_j = 2 * most_loss_per_j / batch_size
        offers = [self._weight_offer(link) for link in self._links if link.tuned]
        offers += [self._channel_offer(family) for family in self._families]
        if saving_j <= 0 or not offers:
            return
        savings_j = torch.cat([offer.savings_j for offer in offers])
        ratios = torch.cat([offer.losses for offer in offers]) / savings_j.clamp(min=1e-30)
        ratios[savings_j == 0] = torch.inf
        ratios, order = ratios.sort()
        # A part goes if the goal lies beyond its middle, so that large ones get their turn.
        is_needed = savings_j[order].cumsum(0) - savings_j[order] / 2 < saving_j
        chosen = torch.zeros_like(is_needed)
        chosen[order] = is_needed & (ratios < most_worth_per_j)
        for offer, own in zip(offers, chosen.split([len(a.losses) for a in offers]), strict=True):
            offer.remove(own)
        self._count_weights()

    def _synops_j(self, link: _Link) -> Tensor:
        """By weight."""
        uses = link.by_weight(link.uses(self._activity[link.source]))
        return self._prices[link.position].synop_j * uses * link.kept

    def _weight_offer(self, link: _Link) -> _Offer:
        losses = (link.worth * link.kept).flatten(1).clone()
        losses.scatter_(1, losses.argmax(1, keepdim=True), torch.inf)  # A neuron keeps one input.
        savings_j = self._synops_j(link).flatten()

        def remove(chosen: Tensor) -> None:
            self.by_weights_j += float(savings_j[chosen].sum())
            link.kept.masked_fill_(chosen.view(link.kept.shape), 0)

        return _Offer(losses.flatten(), savings_j, remove)

    def _channel_offer(self, family: Family) -> _Offer:
        """Each part is one channel of every block."""
        gate = self._gates[family.positions[0]]
        losses = sum((link.channel_worth for link in self._readers(family)), torch.zeros_like(gate))
        savings_j = torch.stack([self._neurons_j(p) for p in family.positions]).sum(0)
        for link, weights in zip(self._links, self._weights, strict=True):
            if link.source in family.positions:
                savings_j += self._by_channel_j(link, weights, self._activity[link.source])
            elif link.position in family.positions:
                savings_j += self._synops_j(link).flatten(1).sum(1)
        ratios = torch.where(gate > 0, losses / savings_j.clamp(min=1e-30), torch.inf)
        left = int(gate.sum()) // family.blocks
        offered = min(math.ceil(_MOST_CHANNELS_AT_ONCE * left), left - 1)
        places = ratios.view(family.blocks, -1).argsort(1)[:, :offered]
        places += torch.arange(0, len(gate), len(gate) // family.blocks).to(places)[:, None]

        def remove(chosen: Tensor) -> None:
            self.by_channels_j += float(savings_j[places[:, chosen]].sum())
            for position in family.positions:
                self._gates[position][places[:, chosen]] = 0
            for link in self._links:
                if link.source in family.positions:
                    link.close_inputs(gate)
                if link.position in family.positions:
                    link.close_outputs(gate)

        return _Offer(losses[places].sum(0), savings_j[places].sum(0), remove)

    def narrowed(self, network: Network) -> Network:
        """Without the channels whose gates are closed."""
        kept = {source: (gate > 0).cpu().numpy() for source, gate in self._gates.items()}
        network = with_channels(network, kept)
        return replace(network, layers=tuple(map(_with_a_weight, network.layers)))


def _with_a_weight(layer: Layer) -> Layer:
    """Lava cannot load a matrix of zeros, and even a ruined network must be stored and judged."""
    is_dense = any(isinstance(synapse, Dense) for synapse in layer.synapses)
    if not is_dense or any(synapse.weight.any() for synapse in layer.synapses):
        return layer
    first, *others = layer.connections
    weight = first.synapse.weight.copy()
    weight.flat[0] = 1
    mended = Connection(replace(first.synapse, weight=weight), first.source)
    return replace(layer, connections=(mended, *others))
