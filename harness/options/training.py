"""The options of `harness train`, most of which searches and studies share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict  # pydantic refuses that of `typing` before Python 3.12.

from harness.options.declaration import Option
from harness.options.profiling import DEFAULT_TARGET
from harness.options.samples import EventPolarity, EventTimeUnit, Fit, StepDuration
from harness.quantities.typed_numbers import parse_height_and_width

DEFAULT_SEED = 0
MAX_SEED = 2**64 - 1
WIDTH_HELP = "Multiplies the channels of every convolution."

Device = Annotated[str, Option("auto, the default, or cpu, cuda or cuda:N.")]
Size = int | tuple[int, int] | str
TrainingSet = Annotated[
    Any,
    Option(
        "fashion-mnist, cifar10, class folders of images, sound or events, an .npz or .h5 with "
        "labels, or file.py:factory. Default: the preset's."
    ),
]


def input_size_option(setting: str) -> Option:
    text = "The network's input size. Default: the file's."
    return Option(text, "HxW", parse=parse_height_and_width, setting=setting)


class CommonOptions(TypedDict, total=False):
    preset: Annotated[
        Literal["paper", "cpu", "sound", "events"],
        Option(
            "Default: by the recordings, or for images paper with a CUDA GPU and else cpu.",
            setting="preset",
        ),
    ]
    epochs: Annotated[int, Option("Default: the preset's.", setting="recipe.epochs")]
    fit: Annotated[Fit, Option("Default: pad images a little too small, else resize.")]
    flip: Annotated[
        bool,
        Option(
            "Mirror half of the images, by default. Not for digits.",
            flags=("--flip/--no-flip",),
            setting="recipe.flip",
        ),
    ]
    cutout_pixels: Annotated[
        int,
        Option(
            "Blank a square of each training image. For long runs; try 8.",
            "SIDE",
            setting="recipe.cutout_pixels",
        ),
    ]
    distortion: Annotated[
        float,
        Option(
            "Mix images, and warp those in colour, from 0 to 1. For 40 epochs or more, try 1.",
            "STRENGTH",
            setting="recipe.distortion",
        ),
    ]
    batch_size: Annotated[
        int, Option("Samples in each update. Default: the preset's.", setting="recipe.batch_size")
    ]
    per_channel_decays: Annotated[
        bool,
        Option(
            "CUBA channels learn their own. A chip then needs a neuron program.",
            setting="recipe.per_channel_decays",
        ),
    ]
    seed: Annotated[
        int,
        Option(
            f"For the networks drawn, their weights, order and crops. Default: {DEFAULT_SEED}.",
            within=(0, MAX_SEED),
            setting="seed",
        ),
    ]
    device: Device
    targets: Annotated[
        str | Sequence[str],
        Option(f"A board to fit and profile on; repeatable. Default: {DEFAULT_TARGET}.", "NAME"),
    ]
    step_duration_s: StepDuration
    polarity: EventPolarity
    time_unit: EventTimeUnit


class SparsityOptions(TypedDict, total=False):
    synop_penalty: Annotated[
        float,
        Option(
            "Trades accuracy for fewer synaptic operations. Try 0.3.",
            setting="recipe.thrift.synop_penalty",
        ),
    ]
    spike_penalty: Annotated[
        float,
        Option("Trades accuracy for fewer spikes. Try 0.3.", setting="recipe.thrift.spike_penalty"),
    ]
    prune: Annotated[
        float,
        Option("The share of weights to set to zero. Try 0.5.", setting="recipe.thrift.prune"),
    ]
    learn_thresholds: Annotated[
        bool,
        Option("One for each layer. It needs a penalty.", setting="recipe.thrift.learn_thresholds"),
    ]


class TrainOptions(CommonOptions, SparsityOptions, total=False):
    width: Annotated[float, Option(WIDTH_HELP, setting="spec.width")]
    input_size: Annotated[Size, input_size_option("spec.input_size")]
    out: Annotated[str | Path, Option("Default: the spec's name, here.", "MODEL.net")]
