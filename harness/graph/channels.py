"""Which channels of a network can only be removed together, and the network without some."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.graph.network import Network
from harness.graph.structure import INPUT, Connection, Graph, Layer
from harness.graph.synapses import Conv, Dense, Synapse

Kept = NDArray[np.bool_]


class Family(NamedTuple):
    """Layers that hand each channel on alone, as a pool, a skip or a depthwise layer does."""

    positions: tuple[int, ...]
    blocks: int
    """Grouped convolutions need as many channels in each of so many equal blocks."""


def is_channelwise(synapse: Synapse) -> bool:
    return isinstance(synapse, Conv) and synapse.weight.shape[:2] == (synapse.groups, 1)


def families(network: Graph) -> list[Family]:
    """Those whose channels may go, which are neither the input's nor the output's."""
    members = {source: {source} for source in range(INPUT, len(network.layers))}
    blocks = dict.fromkeys(members, 1)
    for position, layer in enumerate(network.layers):
        for connection in layer.connections:
            ends = connection.source, position
            if is_channelwise(connection.synapse):
                joined = members[ends[0]] | members[ends[1]]
                members |= dict.fromkeys(joined, joined)
            else:
                blocks |= {end: math.lcm(blocks[end], connection.synapse.groups) for end in ends}
    fixed = {INPUT, len(network.layers) - 1, *([0] if network.has_input_neurons else [])}
    free = sorted({tuple(sorted(group)) for group in members.values() if not group & fixed})
    return [Family(group, math.lcm(*(blocks[position] for position in group))) for group in free]


def with_channels(network: Network, kept: Mapping[int, Kept]) -> Network:
    """`kept` is by position, and the same for all layers of a family."""
    every = {s: np.ones(network.shape_of(s)[0], bool) for s in range(INPUT, len(network.layers))}
    kept = {**every, **kept}
    layers = [_narrowed(layer, kept[n], kept) for n, layer in enumerate(network.layers)]
    return replace(network, layers=tuple(layers))


def _narrowed(layer: Layer, own: Kept, kept: Mapping[int, Kept]) -> Layer:
    connections = (
        Connection(_between(c.synapse, kept[c.source], own), c.source) for c in layer.connections
    )
    neurons = np.repeat(own, layer.neurons // len(own))
    return replace(
        layer,
        shape=(int(own.sum()), *layer.shape[1:]),
        connections=tuple(connections),
        neuron=layer.neuron if own.all() else layer.neuron.only(np.flatnonzero(neurons)),
        bias=None if layer.bias is None else layer.bias[own],
        axon_delay=None if layer.axon_delay is None else layer.axon_delay[own],
    )


def _between(synapse: Synapse, inputs: Kept, outputs: Kept) -> Synapse:
    if isinstance(synapse, Dense):
        inputs, delay = np.repeat(inputs, synapse.fan_in // len(inputs)), synapse.delay
        if delay is not None:
            delay = delay[outputs] if len(delay) > 1 else delay
            delay = delay[:, inputs] if delay.shape[1] > 1 else delay
        return Dense(synapse.weight[outputs][:, inputs], delay)
    if is_channelwise(synapse):
        return replace(synapse, weight=synapse.weight[outputs], groups=int(outputs.sum()))
    groups = (np.split(array, synapse.groups) for array in (synapse.weight, outputs, inputs))
    parts = [weight[rows][:, columns] for weight, rows, columns in zip(*groups, strict=True)]
    return replace(synapse, weight=np.concatenate(parts))
