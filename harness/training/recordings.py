"""Encoded recordings, kept on disk, and the padded batches drawn from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from harness.datasets import Samples
from harness.datasets.encoding import as_real
from harness.graph import IntArray, Shape
from harness.nn.temporal.steps import Series
from harness.training.batches import crop_and_flip
from harness.training.recipe import Recipe

_SORTED_BATCHES = 8


@dataclass(frozen=True)
class Recordings:
    """What `Images` is for still images. The loops over time run on the CPU alone."""

    samples: Samples
    labels: Tensor

    device = torch.device("cpu")

    def __len__(self) -> int:
        return self.samples.count

    @cached_property
    def shape(self) -> Shape:
        return self.samples.read(0, 1).shape[1:4]

    @cached_property
    def lengths(self) -> IntArray:
        differing = self.samples.lengths
        return np.full(len(self), self.samples.series_steps) if differing is None else differing

    def to(self, device: torch.device) -> "Recordings":
        return self

    def part(self, chosen: slice) -> "Recordings":
        samples = self.samples.picked(self.samples.name, np.arange(len(self))[chosen])
        return Recordings(samples, self.labels[chosen])

    def series(self, chosen: IntArray) -> Series:
        values = as_real(self.samples.picked(self.samples.name, chosen).values)
        return Series(torch.from_numpy(values), torch.from_numpy(self.lengths[chosen]).long())

    def in_order(self, size: int) -> Iterator[tuple[Series, Tensor]]:
        for chosen in torch.arange(len(self)).split(size):
            yield self.series(chosen.numpy()), self.labels[chosen]

    def epoch_steps(self, recipe: Recipe) -> int:
        return recipe.passes * max(1, len(self) // recipe.batch_size)

    def shuffled(
        self,
        recipe: Recipe,
        shown: Tensor,
        number: int,
        generator: torch.Generator,
        precision: torch.dtype,
    ) -> Iterator[tuple[Series, Tensor, Tensor]]:
        """As for images. A batch has similar lengths, so that little of it is padding."""
        size, batches = recipe.batch_size, self.epoch_steps(recipe) // recipe.passes
        order = shown[torch.randperm(len(self), generator=generator)].numpy()[: batches * size]
        pools = np.arange(len(order)) // (size * _SORTED_BATCHES)
        order = order[np.lexsort((self.lengths[order], pools))]
        for batch in torch.randperm(batches, generator=generator).tolist():
            chosen = order[batch * size :][:size]
            series = _augmented(self.series(chosen), recipe, generator)
            yield series, self.labels[chosen], torch.from_numpy(chosen)


def _augmented(series: Series, recipe: Recipe, generator: torch.Generator) -> Series:
    """Each is played faster or slower, and its frames are shifted as an image would be."""
    (count, channels, height, width, _), (values, lengths) = series.values.shape, series
    frames = values.movedim(4, 1)
    if recipe.stretch:
        speeds = 1 + recipe.stretch * (2 * torch.rand(count, 1, generator=generator) - 1)
        steps = (torch.arange(int(frames.shape[1] / speeds.min()) + 1) * speeds).long()
        is_inside = steps < lengths[:, None]
        frames = frames[torch.arange(count)[:, None], steps * is_inside]
        frames[~is_inside], lengths = 0, is_inside.sum(1)
    reach = min(recipe.shift_pixels, min(height, width) // 8)
    if reach or (recipe.flip and height > 1):
        offsets = torch.randint(2 * reach + 1, (count, 2), generator=generator)
        flips = torch.randint(2, (count,), generator=generator).bool() & recipe.flip
        frames = crop_and_flip(frames.flatten(1, 2), reach, offsets, flips)
        frames = frames.unflatten(1, (-1, channels))
    return Series(frames.movedim(1, 4), lengths)
