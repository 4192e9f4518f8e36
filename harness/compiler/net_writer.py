"""Write a `Network` as a `.net` file: a chain as Lava's NetX loads it, and any other as a graph."""

import io
import json
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from harness.errors import InputError
from harness.files import atomic_path
from harness.fixed_point import UNIT
from harness.graph import INPUT, Conv, Dense, IntArray, Layer, Network, Shape, Synapse
from harness.graph.defaults import Layout

METADATA_ATTRIBUTE = "harness"
CHAIN, GRAPH = "layer", "graph"
"""The root group. NetX skips what it does not know within its own, but stops if that is missing."""


def write_net(network: Network, path: str | Path, as_graph: bool = False) -> None:
    """`spike_exp` stays a load option. A chain is written as SLAYER would write it, unless it
    is wanted `as_graph`, which NetX refuses to load.
    """
    if network.looped_sources:
        raise InputError(
            f"Spikes of {network.name} flow back in a loop, which a .net file cannot "
            "hold. Profile the module itself."
        )
    metadata = _named_as_read(network).metadata
    is_chain = network.fits_netx and not as_graph
    if any(
        layer.source_counts or _loses_bias(layer) or layer.weights != layer.stored_weights
        for layer in network.layers
    ):
        metadata["source_counts"] = [[layer.weights, layer.biases] for layer in network.layers]
    if any(layer.idle_steps for layer in network.layers):
        metadata["idle_steps"] = [layer.idle_steps for layer in network.layers]
    image = io.BytesIO()  # HDF5 crashes the process when its own write meets a full disk.
    with h5py.File(image, "w") as file:
        if metadata:
            file.attrs[METADATA_ATTRIBUTE] = json.dumps(metadata, sort_keys=True)
        if network.sample_steps is not None:
            file["simulation/Ts"] = 1
            file["simulation/tSample"] = network.sample_steps
        root = file.create_group(CHAIN if is_chain else GRAPH)
        group = _write_input(root, network)
        for position, layer in enumerate(network.layers):
            if layer.connections:
                group = (_write_block if is_chain else _write_population)(root, network, position)
            _write_neurons(group, layer)
        if network.average_outputs:
            _append(root, "average", network.output_shape)
    with atomic_path(Path(path)) as scratch:
        scratch.write_bytes(image.getbuffer())


def _named_as_read(network: Network) -> Network:
    """A file keeps no names of layers, so its mapping must use those that reading gives them."""
    if not (layout := network.defaults.layout):
        return network
    read = replace(network, layers=tuple(replace(layer, name="") for layer in network.layers))
    names = dict(zip(network.positions, read.positions, strict=True))
    by_field = {
        field: {names[name]: value for name, value in by_name.items() if name in names}
        for field, by_name in layout
    }
    return replace(read, defaults=read.defaults.but(layout=Layout(**by_field)))


def _loses_bias(layer: Layer) -> bool:
    """Lava refuses one on a sigma output, where it is all zeros."""
    return layer.bias is not None and not layer.neuron.takes_bias


def _append(parent: h5py.Group, kind: str, shape: tuple[int, ...] = ()) -> h5py.Group:
    group = parent.create_group(str(len(parent)))
    group["type"] = np.array([kind], dtype="S10")
    if shape:
        group["shape"] = np.array(shape, dtype=np.int64)
    return group


def _flat_if_vector(shape: Shape) -> tuple[int, ...]:
    return shape[:1] if shape[1:] == (1, 1) else shape


def _write_input(root: h5py.Group, network: Network) -> h5py.Group:
    """Lava connects ports of equal shape only, and a convolution's have three axes."""
    readers = network.readers[0 if network.has_input_neurons else INPUT]
    feeds_conv = any(isinstance(connection.synapse, Conv) for _, connection in readers)
    shape = network.input_shape
    group = _append(root, "input", shape if feeds_conv else _flat_if_vector(shape))
    if network.input_gain != UNIT:
        group["weight"] = np.float32(network.input_gain)
    if network.input_bias:
        group["bias"] = np.float32(network.input_bias)
    return group


def _write_block(root: h5py.Group, network: Network, position: int) -> h5py.Group:
    layer = network.layers[position]
    synapse, *feedback = layer.synapses
    if isinstance(synapse, Conv):
        return _write_synapse(root, synapse, "conv", layer.shape)
    if root[str(len(root) - 1)]["shape"].size > 1:
        _append(root, "flatten", (synapse.fan_in, 1, 1))
    if layer.neuron.is_complex:
        group = _append(root, "dense", layer.shape[:1])
        for part, matrix in zip(("real", "imag"), layer.synapses, strict=True):
            _write_array(group, f"weight/{part}", matrix.weight)
        return group
    group = _write_synapse(root, synapse, "dense_rec" if feedback else "dense", layer.shape[:1])
    for recurrent in feedback:
        _write_array(group, "weight_rec", recurrent.weight)
    return group


def _write_population(root: h5py.Group, network: Network, position: int) -> h5py.Group:
    layer = network.layers[position]
    group = _append(root, "population", _flat_if_vector(layer.shape))
    for connection in layer.connections:
        synapse = connection.synapse
        kind = "dense" if isinstance(synapse, Dense) else "conv"
        kind = "identity" if synapse.kind == "identity" else kind
        stored = _write_synapse(group.require_group("connection"), synapse, kind)
        stored["source"] = connection.source + (not network.has_input_neurons)
    return group


def _write_synapse(
    parent: h5py.Group, synapse: Synapse, kind: str, shape: tuple[int, ...] = ()
) -> h5py.Group:
    if isinstance(synapse, Conv) and synapse.is_routed:
        kind = "routed"
    group = _append(parent, kind, shape)
    _write_array(group, "weight", synapse.weight)
    if isinstance(synapse, Conv):
        for key in ("stride", "padding", "dilation", "groups"):
            group[key] = np.array(getattr(synapse, key), dtype=np.int64)
        if synapse.is_routed:
            group["spread"] = np.array(synapse.spread, dtype=np.int64)
            group["row_border"], group["column_border"] = synapse.border
    elif synapse.delay is not None:
        # Lava reads a vector as one delay per output wherever its length allows that.
        per_output = synapse.delay.shape == (len(synapse.weight), 1)
        whole = np.broadcast_to(synapse.delay, synapse.weight.shape)
        _write_array(group, "delay", synapse.delay[:, 0] if per_output else whole)
    return group


def _write_array(group: h5py.Group, key: str, values: IntArray) -> None:
    # Lava casts these to integers, so int16 loads as SLAYER's float32 does and packs smaller.
    group.create_dataset(key, data=values.astype(np.int16), compression="gzip", shuffle=True)


def _write_neurons(group: h5py.Group, layer: Layer) -> None:
    if layer.bias is not None and not _loses_bias(layer):
        _write_array(group, "bias", layer.bias)
    if layer.axon_delay is not None:
        _write_array(group, "delay", layer.axon_delay)
    shape = tuple(group["shape"])
    for key, value in layer.neuron.stored().items():
        is_array = isinstance(value, np.ndarray)
        group[f"neuron/{key}"] = _as_lava_broadcasts(value, shape) if is_array else value


def _as_lava_broadcasts(values: IntArray, shape: tuple[int, ...]) -> IntArray:
    """One value, one per channel, or a whole map in Lava's axis order."""
    values = values.astype(np.int64)
    if values.size == 1:
        return values.reshape(())
    by_channel = values.reshape(shape[0], -1)
    if (by_channel == by_channel[:, :1]).all():
        return by_channel[:, 0]
    return values.reshape(shape).transpose()
