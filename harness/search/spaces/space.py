"""A chain in which some layers choose among cells, and how candidates are drawn from it."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StrictBool

from harness.errors import InputError
from harness.nn.trainer.recipe import Settings
from harness.training.spec import (
    Channels,
    ConvSpec,
    DenseSpec,
    Kernel,
    SharedSettings,
    Spec,
    Stride,
)

Cells = tuple[int, ...]
"""One cell for each searched layer, numbered from 1.

A stage adds its channels, then a cell for each layer that it could have, or 0 where it has none.
Its stride and whether it is residual follow, each only where it has a choice.
"""
Choose = Callable[[str, Sequence[int]], int]
"""Answers a named question with one of its options."""
Depth = Annotated[int, Field(strict=True, ge=1, le=16)]
SHORTEST_RESIDUAL_STAGE = 3
CellNumber = Annotated[int, Field(strict=True, ge=1)]
_ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, int) else given)


class CellSpec(Settings):
    kernel: Kernel
    groups: Channels = 1


class SearchedSpec(Settings):
    type: Literal["searched"] = "searched"
    channels: Channels
    stride: Stride = 1


class ChoiceSpec(Settings):
    """One of its options, numbered from 1. An optional layer may also be left out, which is 0."""

    type: Literal["choice"] = "choice"
    options: tuple[Annotated[ConvSpec | DenseSpec, Field(discriminator="type")], ...] = Field(
        min_length=1, max_length=100
    )
    optional: StrictBool = False


class StageSpec(Settings):
    """Searched layers that also choose their number and their one width. The first has `stride`."""

    type: Literal["stage"] = "stage"
    channels: Annotated[tuple[Channels, ...], Field(min_length=1, max_length=32), _ONE_OR_MORE]
    depths: Annotated[tuple[Depth, ...], Field(min_length=1), _ONE_OR_MORE] = (1,)
    stride: Stride | Annotated[tuple[Stride, ...], Field(min_length=1)] = 1
    cells: tuple[CellNumber, ...] | None = Field(default=None, min_length=1)
    """Those of the space's cells that it may take. By default, all."""
    residual: StrictBool | Annotated[tuple[StrictBool, ...], Field(min_length=1)] = False
    """Whether its last layer adds its first. That takes three layers or more."""

    def options(self, setting: str) -> list[int]:
        given = getattr(self, setting)
        return sorted(set(map(int, given if isinstance(given, tuple) else [given])))

    @property
    def chosen_settings(self) -> list[str]:
        return [setting for setting in ("stride", "residual") if len(self.options(setting)) > 1]

    def settings(self, own: Cells) -> dict[str, int]:
        """Of a network in which `own` are its numbers."""
        chosen = dict(zip(self.chosen_settings, own[1 + max(self.depths) :], strict=True))
        return {
            "stride": self.options("stride")[0],
            "residual": self.options("residual")[0],
        } | chosen

    def cells_taken(self, own: Cells) -> list[int]:
        return [cell for cell in own[1 : 1 + max(self.depths)] if cell]


class Space(SharedSettings):
    cells: tuple[CellSpec, ...] = Field(default=(), max_length=100)
    layers: tuple[
        Annotated[
            ConvSpec | SearchedSpec | StageSpec | ChoiceSpec | DenseSpec,
            Field(discriminator="type"),
        ],
        ...,
    ] = Field(min_length=1, max_length=200)

    @property
    def searched_layers(self) -> list[SearchedSpec | ChoiceSpec]:
        return [layer for layer in self.layers if isinstance(layer, SearchedSpec | ChoiceSpec)]

    @property
    def stages(self) -> list[StageSpec]:
        return [layer for layer in self.layers if isinstance(layer, StageSpec)]

    @property
    def size(self) -> int:
        return math.prod(map(len, map(self._cells, self.searched_layers))) * math.prod(
            len(self._widths(stage))
            * len(stage.options("stride"))
            * sum(
                len(self._cells(stage)) ** depth
                * (len(stage.options("residual")) if depth >= SHORTEST_RESIDUAL_STAGE else 1)
                for depth in set(stage.depths)
            )
            for stage in self.stages
        )

    def _widths(self, stage: StageSpec) -> list[int]:
        """A small `width` may round two options to one."""
        return sorted({self.scaled(channels) for channels in stage.channels})

    def _cells(self, layer: SearchedSpec | StageSpec | ChoiceSpec) -> Sequence[int]:
        if isinstance(layer, ChoiceSpec):
            return range(not layer.optional, len(layer.options) + 1)
        if isinstance(layer, StageSpec) and layer.cells:
            return sorted(set(layer.cells))
        return range(1, len(self.cells) + 1)

    def check(self, input_channels: int, classes: int) -> None:
        """Refuse a space that holds a network twice, or one that cannot be built."""
        if not self.searched_layers and not self.stages:
            raise InputError(
                "The space has no 'searched', 'stage' or 'choice' layer. Use `harness train`."
            )
        choices = [layer for layer in self.layers if isinstance(layer, ChoiceSpec)]
        if not self.cells and (self.stages or len(self.searched_layers) > len(choices)):
            raise InputError(
                "The space's searched layers and stages need `cells`. Above `layers`, add a line "
                "such as cells = [{ kernel = 3 }]."
            )
        if any(
            1 in stage.options("residual") and max(stage.depths) < SHORTEST_RESIDUAL_STAGE
            for stage in self.stages
        ):
            raise InputError("A residual stage needs three layers or more. Add 3 to its `depths`.")
        if any(len(set(choice.options)) < len(choice.options) for choice in choices):
            raise InputError("A choice has the same option twice. Remove one.")
        if sum(max(stage.depths) - 1 for stage in self.stages) + len(self.layers) > 200:
            raise InputError("The space's deepest network has over 200 layers. Lower its depths.")
        if (highest := max((self._cells(s)[-1] for s in self.stages), default=0)) > len(self.cells):
            raise InputError(f"A stage names cell {highest}, but there are {len(self.cells)}.")
        widths = max((len(stage.channels) for stage in self.stages), default=1)
        for number, cell in enumerate(self.cells, start=1):
            first = self.cells.index(cell) + 1
            if first != number:
                raise InputError(f"Cells {first} and {number} are the same. Remove one.")
        most = max([len(self.cells), *(len(choice.options) for choice in choices)])
        for number, width in product(range(most + 1), range(widths)):
            self.spec(self.build(_deepest(number, width))).graph(input_channels, classes)

    def build(self, choose: Choose) -> Cells:
        """It also asks about the layers that are left out, so each network takes as many draws."""
        cells: list[int] = []
        for at, layer in enumerate(self.layers):
            if isinstance(layer, SearchedSpec | ChoiceSpec):
                cells.append(choose(f"cell {at}", self._cells(layer)))
            elif isinstance(layer, StageSpec):
                cells.append(choose(f"channels {at}", self._widths(layer)))
                depth = choose(f"depth {at}", sorted(set(layer.depths)))
                for place in range(max(layer.depths)):
                    cell = choose(f"cell {at}.{place}", self._cells(layer))
                    cells.append(cell if place < depth else 0)
                for setting in layer.chosen_settings:
                    option = choose(f"{setting} {at}", layer.options(setting))
                    is_void = setting == "residual" and depth < SHORTEST_RESIDUAL_STAGE
                    cells.append(0 if is_void else option)
        return tuple(cells)

    def _by_layer(self, cells: Cells) -> Iterator[tuple[Settings, Cells]]:
        rest = iter(cells)
        for layer in self.layers:
            count = int(isinstance(layer, SearchedSpec | ChoiceSpec))
            if isinstance(layer, StageSpec):
                count = 1 + max(layer.depths) + len(layer.chosen_settings)
            yield layer, tuple(islice(rest, count))

    def text(self, cells: Cells) -> str:
        """A stage reads `32:1,4`: 32 channels, in two layers with cells 1 and 4.

        Where it chose them, `/2` gives its stride and `+` says that it is residual.
        """
        words = []
        for layer, own in self._by_layer(cells):
            if isinstance(layer, StageSpec):
                chosen = {name: layer.settings(own)[name] for name in layer.chosen_settings}
                stride = f"/{chosen['stride']}" if "stride" in chosen else ""
                taken = ",".join(map(str, layer.cells_taken(own)))
                words.append(f"{own[0]}:{taken}{stride}{'+' * chosen.get('residual', 0)}")
            else:
                words += map(str, own)
        return " ".join(words)

    def spec(self, cells: Cells) -> Spec:
        """A stage's channels are final, so a space with stages gives specs of width 1."""
        scaled = self.scaled if self.stages else int
        layers: list[Settings] = []
        for layer, own in self._by_layer(cells):
            if isinstance(layer, ChoiceSpec):
                if not own[0]:
                    continue
                layer = layer.options[own[0] - 1]
            if isinstance(layer, StageSpec):
                layers += self._stage(layer, own, f"stage at {len(layers) + 1}")
            elif isinstance(layer, SearchedSpec):
                layers.append(self._conv(own[0], scaled(layer.channels), layer.stride))
            elif isinstance(layer, ConvSpec):
                layers.append(layer.model_copy(update={"channels": scaled(layer.channels)}))
            else:
                layers.append(layer)
        shared = {name: getattr(self, name) for name in SharedSettings.model_fields}
        final = {"width": 1.0} if self.stages else {}
        if not layers:
            raise InputError("Every layer of the space is optional. Keep one.")
        return Spec.model_validate({**shared, **final, "layers": layers})

    def _stage(self, stage: StageSpec, own: Cells, name: str) -> list[ConvSpec]:
        settings, (first, *others) = stage.settings(own), stage.cells_taken(own)
        layers = [self._conv(first, own[0], settings["stride"])]
        layers += [self._conv(cell, own[0], 1) for cell in others]
        if settings["residual"] and len(layers) >= SHORTEST_RESIDUAL_STAGE:
            layers[0] = layers[0].model_copy(update={"name": name})
            layers[-1] = layers[-1].model_copy(update={"add": name})
        return layers

    def _conv(self, cell: int, channels: int, stride: int) -> ConvSpec:
        return ConvSpec(channels=channels, stride=stride, **dict(self.cells[cell - 1]))

    def sample(self, seed: int) -> Iterator[Cells]:
        """Every network once, in random order. A smaller budget gets a prefix of a larger one."""
        # Of Python's draws, only random() is promised to stay the same in later versions.
        draw, size = random.Random(seed).random, self.size
        seen: set[Cells] = set()
        while len(seen) < size:
            cells = self.build(lambda _, options: options[int(draw() * len(options))])
            if cells not in seen:
                seen.add(cells)
                yield cells


def _deepest(cell: int, width: int) -> Choose:
    """Takes `cell` wherever it may, and each stage's width at that place in its list."""

    def choose(question: str, options: Sequence[int]) -> int:
        if question.startswith("cell"):
            return cell if cell in options else options[0]
        return options[
            -1 if question.startswith(("depth", "residual")) else min(width, len(options) - 1)
        ]

    return choose
