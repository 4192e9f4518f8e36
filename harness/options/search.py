"""The options of `harness search` and `harness study`. See docs/search.md and docs/scores.md."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from harness.options.declaration import Option
from harness.options.training import (
    MAX_SEED,
    WIDTH_HELP,
    CommonOptions,
    Size,
    SparsityOptions,
    input_size_option,
)
from harness.quantities.typed_numbers import (
    parse_count,
    parse_duration_s,
    parse_energy_j,
    parse_time_s,
)

MAX_BUDGET = 1_000_000
DEFAULT_BUDGET = 1000
DEFAULT_FINALISTS = 1
DEFAULT_INITIALISATIONS = 8
DEFAULT_SLURM_JOBS = 8
DEFAULT_STUDIED_NETWORKS = 42
DEFAULT_JUDGED_SHORTLIST = 5

Executor = Annotated[Literal["local", "slurm"], Option("Where the work runs. Default: local.")]
WorkerCount = Annotated[
    int | None,
    Option(
        f"Default: a process for each GPU, or {DEFAULT_SLURM_JOBS} Slurm jobs.", within=(1, 1000)
    ),
]
Sbatch = Annotated[
    Sequence[str], Option("For each Slurm job, as gres=gpu:1; repeatable.", "KEY=VALUE")
]
ScoreOnly = Annotated[bool, Option("Rank the candidates and train none.")]
OwnScores = Annotated[Sequence[str], Option("Your own, as module:function; repeatable.", "NAME")]
Repeats = Annotated[int | None, Option("How many get a second seed. Default: a third.")]
JudgedShortlist = Annotated[
    int, Option(f"The size of shortlist to judge scores by. Default: {DEFAULT_JUDGED_SHORTLIST}.")
]


class SpaceOptions(CommonOptions, total=False):
    space: Annotated[
        Any,
        Option(
            "A search space. Default: the published one; with --pareto, stages; for recordings, "
            "sound or events.",
            "FILE",
        ),
    ]
    width: Annotated[float, Option(WIDTH_HELP, setting="space.width")]
    input_size: Annotated[Size, input_size_option("space.input_size")]
    initialisations: Annotated[
        int,
        Option(
            f"How many draws a score averages. Default: {DEFAULT_INITIALISATIONS}.",
            setting="scoring.initialisations",
        ),
    ]
    max_energy_j: Annotated[
        float | str,
        Option(
            "Estimated, per image, such as 2mJ.",
            "AMOUNT",
            parse=parse_energy_j,
            setting="limits.energy_j",
        ),
    ]
    max_latency_s: Annotated[
        float | str,
        Option(
            "Estimated, such as 1.5ms.", "AMOUNT", parse=parse_time_s, setting="limits.latency_s"
        ),
    ]
    max_parameters: Annotated[
        float | str,
        Option("Such as 500k or 1.4M.", "COUNT", parse=parse_count, setting="limits.parameters"),
    ]
    max_chips: Annotated[int, Option("Estimated.", within=(1, 1_000_000), setting="limits.chips")]
    executor: Executor
    workers: WorkerCount
    sbatch: Sbatch
    out: Annotated[
        str | Path, Option("Default: a folder in searches/ named by the settings.", "DIR")
    ]


class SearchOptions(SpaceOptions, SparsityOptions, total=False):
    budget: Annotated[
        int, Option(f"How many candidates to draw. Default: {DEFAULT_BUDGET}.", setting="budget")
    ]
    top_k: Annotated[int, Option("How many to train. Default: the preset's.", setting="top_k")]
    shortlist_epochs: Annotated[
        int, Option("For each of the top k. Default: the preset's.", setting="shortlist_epochs")
    ]
    pareto: Annotated[bool, Option("Find the front of accuracy against energy.")]
    time_s: Annotated[
        float | str,
        Option(
            "For a whole --pareto search, such as 10min or 1h. It sets the sizes and epochs.",
            "TIME",
            parse=parse_duration_s,
            setting="pareto.time_s",
        ),
    ]
    finalists: Annotated[
        int,
        Option(
            f"How many --pareto trains in full and thins. Default: {DEFAULT_FINALISTS}.",
            within=(1, MAX_BUDGET),
            setting="pareto.finalists",
        ),
    ]
    score: Annotated[
        str,
        Option(
            "gmg, split-half, patterns, synflow, az-nas, short-training, parameters, "
            "multiply-adds, random, or module:function. Default: gmg; with --pareto, "
            "multiply-adds.",
            "NAME",
            setting="scoring.score",
        ),
    ]
    score_seed: Annotated[
        int,
        Option(
            "Redraws the score's weights and samples, for the same candidates.",
            within=(0, MAX_SEED),
            setting="scoring.seed",
        ),
    ]


class StudyOptions(SpaceOptions, total=False):
    networks: Annotated[
        int,
        Option(
            f"How many to draw and train. Default: {DEFAULT_STUDIED_NETWORKS}.", setting="budget"
        ),
    ]
    images: Annotated[
        int, Option("Train on this many images. Default: all.", setting="study.images")
    ]
