"""Random changes to samples that leave their answers as they are."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from harness.nn.temporal.steps import Series
from harness.nn.trainer.recipe import Recipe

# At full strength. Turns are in radians, zooms in logarithms, and the rest are shares.
_MOST_TURN = _MOST_ZOOM = 0.2
_MOST_LIGHT, _MOST_SATURATION = 0.25, 0.375
_WARPED_SHARE = _MIXED_SHARE = _LARGEST_PATCH = 0.5


def crop_and_flip(
    images: Tensor, reach: int, offsets: Tensor, flips: Tensor, padding: str = "constant"
) -> Tensor:
    """Pad by `reach`, crop each image at its (row, column) offset, and mirror some."""
    count, _, height, width = images.shape
    windows = functional.pad(images, [reach] * 4, padding).unfold(2, height, 1).unfold(3, width, 1)
    crops = windows[torch.arange(count, device=images.device), :, offsets[:, 0], offsets[:, 1]]
    return torch.where(flips.view(-1, 1, 1, 1), crops.flip(3), crops)


def cut_out(images: Tensor, side: int, generator: torch.Generator) -> Tensor:
    """Fill a square of each image with that image's mean colour."""
    count, _, height, width = images.shape

    def covered(length: int) -> Tensor:
        places = torch.arange(length) - torch.randint(
            length - side + 1, (count, 1), generator=generator
        )
        return ((places >= 0) & (places < side)).to(images.device)

    inside = covered(height)[:, None, :, None] & covered(width)[:, None, None, :]
    return torch.where(inside, images.mean((2, 3), keepdim=True), images)


def _around_zero(most: float, images: Tensor, generator: torch.Generator) -> Tensor:
    """One draw for each image."""
    return ((2 * torch.rand(len(images), generator=generator) - 1) * most).to(images.device)


def warped(images: Tensor, strength: float, generator: torch.Generator) -> Tensor:
    """The first few are turned, zoomed and stretched. The others keep their sharp pixels."""
    some, others = images.tensor_split([math.ceil(_WARPED_SHARE * len(images))])
    turn, zoom, stretch = (
        _around_zero(strength * most, some, generator)
        for most in (_MOST_TURN, _MOST_ZOOM, _MOST_ZOOM / 2)
    )
    cos, sin, none = turn.cos() * zoom.exp(), turn.sin() * zoom.exp(), torch.zeros_like(turn)
    maps = torch.stack([cos * stretch.exp(), -sin, none, sin, cos / stretch.exp(), none], 1)
    grid = functional.affine_grid(maps.view(-1, 2, 3), list(some.shape), align_corners=False)
    moved = functional.grid_sample(some.float(), grid, "bilinear", "reflection", False)
    return torch.cat([moved.to(images.dtype), others])


def recoloured(images: Tensor, strength: float, generator: torch.Generator) -> Tensor:
    """With another saturation, contrast and brightness."""
    saturation, contrast, brightness = (
        1 + _around_zero(strength * most, images, generator).view(-1, 1, 1, 1).to(images.dtype)
        for most in (_MOST_SATURATION, _MOST_LIGHT, _MOST_LIGHT)
    )
    lowest, highest = images.aminmax()
    images = images.mean(1, keepdim=True).lerp(images, saturation)
    images = images.mean((1, 2, 3), keepdim=True).lerp(images, contrast)
    return (images * brightness).clamp_(lowest, highest)


def patched(
    images: Tensor, answers: Tensor, strength: float, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """In some batches, each image gets a patch of its neighbour, and as much of its answer.

    That is CutMix (Yun et al. 2019, arXiv 1905.04899).
    """
    chance, area, down, across = torch.rand(4, generator=generator).tolist()
    if chance >= strength * _MIXED_SHARE:
        return images, answers
    rows, columns = (int(side * math.sqrt(area * _LARGEST_PATCH)) for side in images.shape[2:])
    top, left = (
        int(down * (images.shape[2] - rows + 1)),
        int(across * (images.shape[3] - columns + 1)),
    )
    patch, images = (..., slice(top, top + rows), slice(left, left + columns)), images.clone()
    images[patch] = images[patch].roll(1, 0)
    return images, answers.lerp(answers.roll(1, 0), rows * columns / images[0, 0].numel())


def are_photographs(images: Tensor) -> bool:
    """Others, such as Fashion-MNIST's, tend to be centred and scaled, and lose by being moved."""
    return images.shape[1] == 3


def distorted(
    images: Tensor, answers: Tensor, strength: float, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """`answers` hold each class's probability."""
    if are_photographs(images):
        images = recoloured(warped(images, strength, generator), strength, generator)
    return patched(images, answers, strength, generator)


def augmented(series: Series, recipe: Recipe, generator: torch.Generator) -> Series:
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
