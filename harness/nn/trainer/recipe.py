"""How a network is trained: the optimiser, its schedule and the augmentation."""

import math
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

FEWEST_STEPS = 50


class Settings(BaseModel):
    """Immutable, and strict about names: a misspelt key must not pass for a default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Sparsity(Settings):
    """Training for energy."""

    spike_penalty: float = Field(default=0.0, ge=0, le=100)
    synop_penalty: float = Field(default=0.0, ge=0, le=100)
    prune: float = Field(default=0.0, ge=0, le=0.99)
    """The share of weights set to zero, in each hidden layer after the first."""
    learn_thresholds: bool = False


class Recipe(Settings):
    epochs: int = Field(ge=1, le=100_000)
    batch_size: int = Field(ge=2, le=1_000_000)
    optimiser: Literal["adam", "muon"]
    """Muon orthogonalises the hidden weights' updates, and leaves the rest to Adam."""
    schedule: Literal["steps", "linear"]
    rate: float = Field(gt=0)
    """Adam's highest learning rate."""
    norm_rate: float | None = Field(default=None, gt=0)
    """The same for batch norm's gains and shifts, and learned thresholds, where it differs."""
    muon_rate: float = Field(default=0.06, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    shift_pixels: int = Field(ge=0)
    extend_edges: bool = False
    """A shift repeats the edge's pixels, where it would bring in black ones."""
    flip: bool = True
    alternate_flips: bool = False
    """An image is mirrored in every second pass, not at random (Jordan 2024, arXiv 2404.00498)."""
    cutout_pixels: int = Field(default=0, ge=0)
    """The side of a square that is blanked in each image (DeVries and Taylor 2017)."""
    distortion: float = Field(default=0.0, ge=0, le=1)
    """How much images are mixed. Those in colour are also warped, recoloured and shifted more."""
    repeat_hard: bool = False
    """Between the first pass and the last, hard samples take the places of easy ones."""
    stretch: float | None = Field(default=None, ge=0, le=0.5)
    """The most by which a recording is played faster or slower, as a share of its speed."""
    per_channel_decays: bool = False
    """Each channel of CUBA neurons learns its own, for which a chip needs a neuron program."""
    thrift: Sparsity | None = None
    passes: int = Field(default=1, ge=1)
    """Over the training images, in each epoch."""
    updates: int | None = Field(default=None, ge=1)
    """Where the run ends within its last epoch, their number in all."""
    validations: int = Field(default=6, ge=1)
    """The fewest that a long run makes. Each takes an export, which is costly."""

    @property
    def repeats_hard(self) -> bool:
        """A distorted image's error says more of the distortion than of the image."""
        return self.repeat_hard and not self.distortion

    def for_images(self, count: int) -> "Recipe":
        """A preset's epochs suit large sets. On a small one they would be a handful of steps."""
        steps = max(1, count // self.batch_size)
        return self.model_copy(update={"passes": math.ceil(FEWEST_STEPS / steps)})

    def lasting(self, updates: int, samples: int) -> "Recipe":
        """For so many updates, on a training set of this size."""
        steps = max(1, samples // self.batch_size)
        passes = math.ceil(min(FEWEST_STEPS, updates) / steps)
        epochs = math.ceil(updates / (passes * steps))
        return self.model_copy(update={"updates": updates, "passes": passes, "epochs": epochs})

    def validates_after(self, epoch: int) -> bool:
        """Epochs count from 1."""
        return (self.epochs - epoch) % max(1, self.epochs // self.validations) == 0

    def rate_share(self, epochs_done: float) -> float:
        """The learning rate as a share of its highest value."""
        if self.schedule == "steps":
            return min(1.0, 0.2 + 0.8 * epochs_done / 5) * 0.1 ** (epochs_done // 100)
        done = epochs_done / self.epochs
        return min(0.2 + 0.8 * done / 0.03, (1 - done) / 0.97)


class Descent(Settings):
    """What a network inherits, and what is asked of it. Energies are estimates for one sample."""

    parent_sha256: str
    teacher_sha256: str | None = None
    inherited_passes: float
    """Over the training set, by all its ancestors."""
    largest_messages: tuple[float, ...]
    """In their validations."""
    prices_j: tuple[tuple[float, float, float], ...]
    """For each layer, those of a `LayerPrice`."""
    parent_energy_j: float
    energy_share: float = 1
    """Of the parent's, to which it is pruned."""
    loss_per_saving: float
    """The loss that a saving of one in the logarithm of the energy is worth."""


class Epoch(Settings):
    """What one epoch reached. Validation, where it took place, ran the integer network."""

    epoch: int
    loss: float
    validation_accuracy: float | None
    largest_message: float | None
    duration_s: float


RECIPES = {
    "paper": Recipe(
        epochs=150, batch_size=128, optimiser="adam", schedule="steps", rate=0.005, shift_pixels=4
    ),
    "cpu": Recipe(
        epochs=12,
        batch_size=64,
        optimiser="muon",
        schedule="linear",
        rate=0.001,
        norm_rate=0.016,
        weight_decay=0.02,
        label_smoothing=0.25,
        shift_pixels=2,
        extend_edges=True,
        alternate_flips=True,
        repeat_hard=True,
    ),
    **{
        name: Recipe(
            epochs=epochs,
            batch_size=32,
            optimiser="muon",
            schedule="linear",
            rate=0.005,
            muon_rate=0.02,
            weight_decay=0.02,
            label_smoothing=0.1,
            shift_pixels=2,
            flip=False,
            stretch=0.2,
        )
        for name, epochs in (("sound", 30), ("events", 12))
    },
}
