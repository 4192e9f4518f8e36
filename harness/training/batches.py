"""Encoded images held on the device, and the batches drawn from them."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from harness.fixed_point import UNIT, Shape
from harness.nn.trainer.augmentation import are_photographs, crop_and_flip, cut_out
from harness.nn.trainer.recipe import Recipe

_AUGMENTED_VALUES = 1 << 21


@dataclass(frozen=True)
class Images:
    levels: Tensor
    """int8 (N, C, H, W). The input encoding makes even integers, and these are their halves."""
    labels: Tensor
    input_gain: int

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def shape(self) -> Shape:
        channels, height, width = self.levels.shape[1:]
        return channels, height, width

    @property
    def device(self) -> torch.device:
        return self.levels.device

    def to(self, device: torch.device) -> "Images":
        return Images(self.levels.to(device), self.labels.to(device), self.input_gain)

    def part(self, chosen: slice) -> "Images":
        return Images(self.levels[chosen], self.labels[chosen], self.input_gain)

    def inputs(self, levels: Tensor, precision: torch.dtype = torch.float32) -> Tensor:
        """What the input neurons receive, in real units."""
        return levels.to(precision) * (2 * self.input_gain / UNIT / UNIT)

    def in_order(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        for levels, labels in zip(self.levels.split(size), self.labels.split(size), strict=True):
            yield self.inputs(levels), labels

    def batch_count(self, recipe: Recipe) -> int:
        return max(1, len(self) // recipe.batch_size)

    def epoch_steps(self, recipe: Recipe) -> int:
        return recipe.passes * self.batch_count(recipe)

    def shuffled(
        self,
        recipe: Recipe,
        shown: Tensor,
        number: int,
        generator: torch.Generator,
        precision: torch.dtype,
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Augmented inputs, labels and image numbers for one pass over the images `shown`.

        Draws are made on the CPU, so every device sees the same ones.
        """
        device, count = self.levels.device, len(self)
        # A small image could otherwise be shifted out of sight.
        wanted = round(
            recipe.shift_pixels * (1 + recipe.distortion if are_photographs(self.levels) else 1)
        )
        reach = min(wanted, min(self.levels.shape[2:]) // 8)
        order = torch.randperm(count, generator=generator).to(device)
        offsets = torch.randint(2 * reach + 1, (count, 2), generator=generator).to(device)
        flips = torch.randint(2, (count,), generator=generator)
        if recipe.alternate_flips:  # An image that is shown twice is mirrored once.
            flips = (shown + number + (shown != torch.arange(count))) % 2
        flips, shown = (flips.bool() & recipe.flip).to(device), shown.to(device)
        size, padding = recipe.batch_size, "replicate" if recipe.extend_edges else "constant"
        at_once = size * max(1, _AUGMENTED_VALUES // (size * self.levels[0].numel()))
        for places in order[: size * self.batch_count(recipe)].split(at_once):
            chosen = shown[places]
            inputs = self.inputs(self.levels[chosen], precision)
            inputs = crop_and_flip(inputs, reach, offsets[places], flips[places], padding)
            if recipe.cutout_pixels:
                inputs = cut_out(inputs, recipe.cutout_pixels, generator)
            parts = (each.split(size) for each in (inputs, self.labels[chosen], chosen))
            yield from zip(*parts, strict=True)
