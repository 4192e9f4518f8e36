"""A data set made ready for training: sized, encoded, and split so that no part leaks."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from harness.compiler.input_checks import check_clipping
from harness.datasets import Encoding, Samples, load_samples, named_set, quantise_input
from harness.datasets.fingerprint import (
    Fingerprint,
    content_hashes,
)
from harness.datasets.pictures_or_series import check_are_pictures
from harness.datasets.readers.data_sets import DataSets
from harness.datasets.readers.hdf5 import write_hdf5
from harness.datasets.recordings.encoding import TRAINING_STEP_S
from harness.datasets.sample_loader import check_unambiguous, own_name
from harness.datasets.samples import shuffled_order
from harness.datasets.sources import Source, as_source, has_test_part
from harness.datasets.validation_split import FEWEST_IMAGES, hold_out, split_rows
from harness.datasets.value_statistics import measure
from harness.errors import InputError
from harness.files import atomic_path
from harness.fixed_point import UNIT
from harness.graph import Graph, IntArray
from harness.nn.trainer.recipe import Recipe
from harness.options import option
from harness.options.samples import Fit
from harness.training.batches import Images
from harness.training.recordings import Recordings
from harness.training.spec import Spec

DataSource = Any
"""A name, a path, `file.py:factory`, arrays or a data set: see `as_source`."""
MOST_CLASSES = 65536
MOST_VALUES = 8 << 30
# Lifts the darkest grey, 2/64, to the usual threshold of 6/64, so that input neurons lose nothing.
PIXEL_GAIN = 3 * UNIT
_READ_IMAGES = 1024


@dataclass(frozen=True)
class TrainingData:
    name: str
    source: str | Path | None
    """A public set's name, a path, or None for data in memory."""
    fit: Fit | None
    classes: int
    training: Images | Recordings
    validation: Images | Recordings
    validation_samples: Samples
    """The same images before encoding, for profiling."""
    held_out_test: Samples | None
    """Unless a path or a name leads to the source's own test part."""
    test_sha256: str | None
    """Of the source's own test part, which `sha256` does not cover."""
    sha256: str
    class_names: tuple[str, ...] | None
    notes: tuple[str, ...]
    encoding: Encoding | None = None
    fingerprint: Fingerprint | None = None
    """Of the training samples."""
    first_size: tuple[int, int] | None = None
    """Of the first image, before it was fitted."""

    @property
    def channels(self) -> int:
        return self.training.shape[0]

    @property
    def is_temporal(self) -> bool:
        return isinstance(self.training, Recordings)

    def graph(self, spec: Spec) -> Graph:
        if spec.needs_recordings and not self.is_temporal:
            raise InputError(
                f"CUBA neurons and delays are trained on recordings, and {self.name} holds still "
                f"images. Pass events, sound or time series as {option('data')}."
            )
        return spec.graph(self.channels, self.classes)

    def to(self, device: torch.device) -> "TrainingData":
        return replace(
            self, training=self.training.to(device), validation=self.validation.to(device)
        )

    @cached_property
    def test_count(self) -> int:
        if self.held_out_test:
            return self.held_out_test.count
        first = load_samples(self.source, "test", 1, encoding=self.encoding, draw="first")
        return first.available or first.count


def check_augmentation(recipe: Recipe, training: Images | Recordings) -> None:
    for name in ("cutout_pixels", "distortion"):
        if getattr(recipe, name) and isinstance(training, Recordings):
            raise InputError(
                f"{option(name)} is for still images, and this data is recordings. Leave it out."
            )
    if recipe.cutout_pixels > (most := min(training.shape[1:]) * 3 // 4):
        raise InputError(
            f"{option('cutout_pixels')} would hide most of each image. Give it {most} at most."
        )


def save_samples(samples: Samples, path: Path) -> None:
    """Still images as an .npz, and recordings as HDF5."""
    assert samples.labels is not None
    if samples.series_steps:
        return write_hdf5(samples, path)
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(file, images=samples.values, labels=samples.labels)


def load_training_data(
    given: DataSource, input_size: tuple[int, int], fit: Fit | None = None
) -> TrainingData:
    """The split depends on the data alone, so all seeds and specs are compared on one footing."""
    source = _as_source(given)
    is_folder = isinstance(source, Path) and source.is_dir()
    samples, fit, first_size = _open(source, input_size, fit, is_folder)
    assert samples.labels is not None
    values, labels = samples.values, samples.labels
    if is_folder and (values == values[:, :1]).all():
        values = values[:, :1]
    if values.dtype != np.uint8:
        check_clipping(measure(Samples.of_array(samples.name, values)), samples.name)

    def part(name: str, chosen: IntArray) -> Samples:
        return Samples.of_array(f"{samples.name} ({name})", values[chosen], labels[chosen])

    levels = np.empty(values.shape, np.int8)
    for start in range(0, len(values), _READ_IMAGES):
        levels[start : start + _READ_IMAGES] = quantise_input(values[start:][:_READ_IMAGES]) // 2
    # Values that are not pixels reach 4, and three times that would overflow a message.
    gain = PIXEL_GAIN if levels.min() >= -UNIT // 2 and levels.max() <= UNIT // 2 else UNIT

    def images(chosen: IntArray) -> Images:
        return Images(torch.from_numpy(levels[chosen]), torch.tensor(labels[chosen]).long(), gain)

    digest = hashlib.sha256(repr(levels.shape).encode() + labels.astype("<i8").tobytes())
    digest.update(levels.data)
    whole = replace(samples, read=lambda start, stop: values[start:stop])
    data = _split(source, whole, images, part, digest.hexdigest(), fit)
    return replace(data, first_size=first_size)


def load_recordings(given: DataSource, asked: Encoding | None = None) -> TrainingData:
    """Split as images are. `asked` has the settings that differ from the defaults."""
    source, asked = _as_source(given), asked or Encoding()
    defaults = asked.or_else(step_duration_s=TRAINING_STEP_S)
    samples = load_samples(source, "train", encoding=defaults)
    if samples.series_steps is None:
        raise InputError(f"{samples.name} holds still images, and not recordings.")
    _check_trainable(samples)
    if samples.encoding is None and asked.step_duration_s:
        samples = replace(samples, encoding=Encoding(step_duration_s=asked.step_duration_s))
    encoding = (samples.encoding or Encoding()).model_dump_json(exclude_none=True)
    labels = np.asarray(samples.labels, "<i8").tobytes()
    digest = hashlib.sha256((measure(samples).sha256 + encoding).encode() + labels)
    if samples.validation_rows is not None:
        digest.update(samples.validation_rows.astype("<i8").tobytes())

    def part(name: str, chosen: IntArray) -> Samples:
        return samples.picked(f"{samples.name} ({name})", chosen)

    def recordings(chosen: IntArray) -> Recordings:
        picked = samples.picked(samples.name, chosen)
        return Recordings(picked, torch.tensor(picked.labels).long())

    return _split(source, samples, recordings, part, digest.hexdigest(), None)


def _as_source(given: DataSource) -> Source:
    check_unambiguous(given)
    source = as_source(given)
    return named_set(source) or Path(source) if isinstance(source, str | Path) else source


def _split(
    source: Source,
    samples: Samples,
    for_training: Callable[[IntArray], Images | Recordings],
    part: Callable[[str, IntArray], Samples],
    sha256: str,
    fit: Fit | None,
) -> TrainingData:
    labels, kept = samples.labels, shuffled_order(samples.count)
    assert labels is not None
    place = source if isinstance(source, str | Path) else None
    test = test_sha256 = None
    hashes = content_hashes(samples)
    tested = hashes[:0]
    if not has_test_part(source):
        kept, test_indices = hold_out(kept, labels, samples.name)
        test, tested = part("held-out test", test_indices), hashes[test_indices]
    elif not isinstance(source, str):
        # A damaged sample is also found now, and not after the training.
        own = load_samples(
            source, "test", None, samples.read(0, 1).shape[1:4], fit, samples.encoding
        )
        test, test_sha256 = None if place else own, measure(own).sha256
        tested = content_hashes(own)
    left, validation = split_rows(samples, hashes, tested, kept)
    if copies := len(kept) - len(left) - len(validation):
        note = f"{copies:,} samples are not trained on, being copies of test or validation samples."
        samples = samples.noting("data-left-out", note)
        sha256 = hashlib.sha256(sha256.encode() + left.astype("<i8").tobytes()).hexdigest()
    name = source.name if isinstance(source, DataSets) else samples.name
    return TrainingData(
        name=own_name(source.resolve().name) if isinstance(source, Path) else name,
        source=place,
        fit=fit,
        classes=int(labels.max()) + 1,
        training=for_training(left),
        validation=for_training(validation),
        validation_samples=part("validation", validation),
        held_out_test=test,
        test_sha256=test_sha256,
        sha256=sha256,
        class_names=samples.class_names,
        notes=samples.notes,
        encoding=samples.encoding,
        fingerprint=Fingerprint.of(hashes[left]),
    )


def _open(
    source: Source, size: tuple[int, int], fit: Fit | None, is_folder: bool
) -> tuple[Samples, Fit, tuple[int, int]]:
    check_are_pictures(source)
    # A data set is read whole as it is opened, and its pictures may differ in size.
    count = 1 if isinstance(source, DataSets) else None
    samples = load_samples(source, "train", count, draw="first")
    if samples.series_steps is not None:
        raise InputError(f"{samples.name} holds time series. Training takes still images.")
    channels, *found = samples.read(0, 1).shape[1:]
    if is_folder:
        channels = 3  # One grey file says nothing about the others.
    if (samples.available or 0) * channels * size[0] * size[1] > MOST_VALUES:
        raise InputError(
            f"{samples.name} would take over {MOST_VALUES >> 30} GB at {size[0]}x{size[1]}. "
            "Use fewer images or a smaller input size."
        )
    nearly_fills = all(0.75 * want <= have <= want for have, want in zip(found, size, strict=True))
    fit = fit or ("pad" if nearly_fills and not _sizes_may_vary(samples) else "resize")
    samples = load_samples(source, "train", input_shape=(channels, *size), fit=fit)
    _check_trainable(samples)
    return samples, fit, (found[0], found[1])


def _check_trainable(samples: Samples) -> None:
    name, names = samples.name, samples.class_names
    noun = "recording" if samples.series_steps else "image"
    if samples.labels is None and samples.targets is not None:
        raise InputError(
            f"{name} has real values or several labels for each sample, and training takes one "
            "class for each. Give it such labels."
        )
    if samples.labels is None:
        raise InputError(
            f"{name} has no labels. Add a `labels` array, or put each class in a folder."
        )
    present = set(samples.labels.tolist())
    if not 2 <= len(present) <= MOST_CLASSES or samples.count < FEWEST_IMAGES:
        raise InputError(
            f"Training needs at least two classes and {FEWEST_IMAGES} {noun}s, and at most "
            f"{MOST_CLASSES:,} classes. {name} has {len(present):,} and {samples.count:,} {noun}s."
        )
    classes = range(len(names) if names else max(present) + 1)
    if (empty := next((number for number in classes if number not in present), None)) is not None:
        raise InputError(
            f"{name} has no {noun} of class {repr(names[empty]) if names else empty}, whose output "
            "would never be trained. Remove empty folders, and number classes from 0 with no gap."
        )


def _sizes_may_vary(samples: Samples) -> bool:
    try:
        samples.read(0, min(samples.count, 64))
    except InputError:
        return True
    return False
