"""An architecture as users write it, and the graph that it gives on a data set."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, StrictBool, model_serializer

from harness.errors import InputError
from harness.fixed_point import DECAY_UNIT, MAX_DELAY_STEPS, UNIT, Shape, shape_text
from harness.graph import SELF, Connection, Conv, Dense, Graph, Layer, Synapse, Unweighted
from harness.neurons import Cuba, Neuron, Relay, Sigma, SigmaDelta
from harness.neurons.cuba import UNREACHABLE_THRESHOLD
from harness.nn.trainer.recipe import Settings

MAX_WEIGHTS = 500_000_000
MAX_NEURONS = 50_000_000
CHANNEL_MULTIPLE = 8


def _square(size: Any) -> Any:
    return (size, size) if isinstance(size, int) else size


Channels = Annotated[int, Field(strict=True, ge=1, le=65536)]
Kernel = Annotated[int, Field(strict=True, ge=1, le=31)]
Stride = Annotated[int, Field(strict=True, ge=1, le=16)]
Pixels = Annotated[int, Field(strict=True, ge=1, le=2048)]


class LayerSpec(Settings):
    name: str | None = None
    inputs: tuple[str, ...] | None = Field(default=None, min_length=1, max_length=32)
    """The layers that it reads, concatenated. By default, the one before."""
    add: str | None = None
    """A layer whose output is added to its potentials."""

    @model_serializer(mode="wrap")
    def _without_unused_wiring(self, serialise: Any) -> dict[str, Any]:
        return {key: value for key, value in serialise(self).items() if value is not None}


class ConvSpec(LayerSpec):
    type: Literal["conv"] = "conv"
    channels: Channels
    kernel: Kernel = 3
    stride: Stride = 1
    groups: Channels = 1


class DenseSpec(LayerSpec):
    type: Literal["dense"] = "dense"
    features: Channels
    recurrent: StrictBool | None = None
    max_delay: int | None = Field(default=None, strict=True, ge=0, le=MAX_DELAY_STEPS)
    """In steps. Each axon that reaches the layer learns a delay up to this."""


class SharedSettings(Settings):
    """What a spec and a search space have in common."""

    format: Literal[1] = 1
    input_size: Annotated[tuple[Pixels, Pixels], BeforeValidator(_square)] = (32, 32)
    width: float = Field(default=1.0, gt=0, le=16)
    """Multiplies the channels of every convolution."""
    threshold: float = Field(default=0.1, ge=1 / UNIT, le=1)
    """Of sigma-delta neurons."""
    neuron: Literal["sigma-delta", "cuba"] = "sigma-delta"
    binary_input: StrictBool = False
    """CUBA neurons get a spike for each value that is not zero, and not the value itself."""

    def scaled(self, channels: int) -> int:
        if self.width == 1:
            return channels
        return CHANNEL_MULTIPLE * max(1, round(channels * self.width / CHANNEL_MULTIPLE))


class Spec(SharedSettings):
    """The data set adds the input's channels and an output for each class."""

    layers: tuple[Annotated[ConvSpec | DenseSpec, Field(discriminator="type")], ...] = Field(
        min_length=1, max_length=200
    )

    def graph(self, input_channels: int, classes: int) -> Graph:
        """Sigma-delta networks have input neurons, so that a layer's number is its position."""
        neuron: Neuron = SigmaDelta(math.floor(self.threshold * UNIT))
        output: Neuron = Sigma()
        if self.neuron == "cuba":  # Training sets the constants. The output sums its input.
            neuron, output = Cuba(UNIT, 0, 0), Cuba(UNREACHABLE_THRESHOLD + 1, DECAY_UNIT, 0)
        elif self.binary_input:
            raise InputError('`binary_input` is for spiking neurons. Add neuron = "cuba".')
        layers, named = [Layer((input_channels, *self.input_size), (), neuron)], {"input": 0}
        for number, spec in enumerate(self.layers, start=1):
            try:
                connections = tuple(self._connections(spec, layers, named))
            except InputError as problem:
                raise InputError(f"Layer {number} {problem}") from None
            shape = connections[0].synapse.output_shape(layers[connections[0].source].shape)
            layers.append(Layer(shape, connections, neuron, Unweighted(shape[:1])))
            if spec.name and named.setdefault(spec.name, number) != number:
                raise InputError(f"The name '{spec.name}' of layer {number} is taken. Change it.")
        readout = Connection(Dense(Unweighted((classes, layers[-1].neurons))))
        layers.append(Layer((classes, 1, 1), (readout,), output))
        graph = _checked(Graph("The spec", layers[0].shape, tuple(layers)))
        if self.neuron == "cuba":
            return replace(graph.without_input_neurons(), graded_input=not self.binary_input)
        return graph

    def with_widths(self, widths: Sequence[int]) -> "Spec":
        """With these channels or features in its layers."""
        layers = (
            layer.model_copy(update={"channels" if layer.type == "conv" else "features": width})
            for layer, width in zip(self.layers, widths, strict=True)
        )
        return self.model_copy(update={"width": 1.0, "layers": tuple(layers)})

    @property
    def needs_recordings(self) -> bool:
        delays = (layer.max_delay for layer in self.layers if isinstance(layer, DenseSpec))
        return self.neuron == "cuba" or any(delays)

    def _connections(
        self, spec: ConvSpec | DenseSpec, layers: Sequence[Layer], named: Mapping[str, int]
    ) -> Iterator[Connection]:
        for name in filter(None, (*(spec.inputs or ()), spec.add)):
            if name not in named:
                raise InputError(f"reads '{name}', but the names before it are {', '.join(named)}.")
        sources = [named[name] for name in spec.inputs] if spec.inputs else [len(layers) - 1]
        shapes = set()
        for source in sources:
            synapse = self._synapse(spec, layers[source])
            shapes.add(synapse.output_shape(layers[source].shape))
            yield Connection(synapse, source)
        if len(shapes) > 1 or (len(sources) > 1 and synapse.groups > 1):
            raise InputError("can concatenate only inputs of one size, in one group.")
        if spec.add:
            yield Connection(_skip(layers[named[spec.add]], shapes.pop(), synapse), named[spec.add])
        if isinstance(spec, DenseSpec) and spec.recurrent:
            if self.neuron != "cuba":
                raise InputError('is recurrent, which takes spiking neurons. Add neuron = "cuba".')
            if 0 in (*sources, named.get(spec.add or "")) and not self.binary_input:
                raise InputError(
                    "is recurrent and reads the input's values, which Lava cannot mix with spikes. "
                    "Put a layer before it, or set binary_input = true."
                )
            yield Connection(Dense(Unweighted((spec.features, spec.features))), SELF)

    def _synapse(self, spec: ConvSpec | DenseSpec, source: Layer) -> Synapse:
        if isinstance(spec, DenseSpec):
            longest = np.full((1, source.neurons), spec.max_delay) if spec.max_delay else None
            return Dense(Unweighted((spec.features, source.neurons)), longest)
        if isinstance(source.synapse, Dense):
            raise InputError("is a convolution after a dense layer. Move it up.")
        channels, inputs, kernel = self.scaled(spec.channels), source.shape[0], spec.kernel
        if inputs % spec.groups or channels % spec.groups:
            raise InputError(
                f"has {spec.groups} groups, which do not divide its {inputs} input and {channels} "
                "output channels. Change the groups, channels or width."
            )
        weight = Unweighted((channels, inputs // spec.groups, kernel, kernel))
        return Conv(weight, (spec.stride,) * 2, (kernel // 2,) * 2, groups=spec.groups)


def hidden_widths(graph: Graph) -> tuple[int, ...]:
    """Of the layers that its spec lists."""
    hidden = graph.layers[int(graph.has_input_neurons) : -1]
    return tuple(layer.shape[0] for layer in hidden if not isinstance(layer.neuron, Relay))


def _skip(source: Layer, shape: Shape, beside: Synapse) -> Synapse:
    """The identity, with the stride that the sizes call for, or else a learned projection."""
    if isinstance(beside, Dense):
        is_same = isinstance(source.synapse, Dense) and source.shape == shape
        projection = Dense(Unweighted((shape[0], source.neurons)))
        return Conv.identity(shape[0], 1.0) if is_same else projection
    for step in range(1, max(source.shape[1:]) + 1):
        skip = Conv(Unweighted((shape[0], source.shape[0], 1, 1)), (step, step))
        if skip.output_shape(source.shape) == shape and not isinstance(source.synapse, Dense):
            return (
                Conv.identity(shape[0], 1.0, skip.stride) if source.shape[0] == shape[0] else skip
            )
    raise InputError(
        f"is {shape_text(shape)}, and no stride gives that from the {shape_text(source.shape)} "
        "that it adds. Change the strides or the kernels."
    )


def _checked(graph: Graph) -> Graph:
    for position in range(1, len(graph.layers) - 1):
        if not graph.readers[position]:
            raise InputError(f"No layer reads layer {position}. Name it in `inputs`, or remove it.")
    weights = sum(layer.weights for layer in graph.layers)
    if weights > MAX_WEIGHTS or graph.neurons > MAX_NEURONS:
        raise InputError(
            f"The network has {weights:,} weights and {graph.neurons:,} neurons; the limits are "
            f"{MAX_WEIGHTS:,} and {MAX_NEURONS:,}. Lower its width or its input size."
        )
    return graph
