"""Trials and what came of them, and the folder from which a stopped run goes on."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.compiler import read_net
from harness.compiler.deployment import Deployment
from harness.compiler.tuning.pricing import Cost
from harness.graph import Network
from harness.optimisation.folders import WorkFolder
from harness.optimisation.levers.pooling import Pooling
from harness.optimisation.quality import Quality
from harness.records import Part

SOURCE = 0
"""The number of the trial that only prices and judges the source."""
Lever = Literal[
    "pooling",
    "steps",
    "held input",
    "delta thresholds",
    "weight bits",
    "channels",
    "weights",
    "activity",
]


class Trial(Part):
    number: int
    parent: int = SOURCE
    time_s: float = 0
    pooling: Pooling | None = None
    steps: int | None = None
    cut: float = 0
    """The logarithm of the factor by which thinning should lower what it can lower."""
    cuts_cores: bool = False
    """That factor is one of cores, and not of energy."""
    most_loss_per_saving: float | None = None
    """In training loss for the logarithm of the energy. Pruning stops short of dearer parts."""
    lowers_activity: bool = True
    rate_share: float = 1
    """Of the usual learning rates."""
    is_probe: bool = False
    """It only trains, to see if the network bears that rate."""

    @property
    def is_of_form(self) -> bool:
        return bool(self.pooling or self.steps)

    @property
    def is_thinning(self) -> bool:
        return not (self.number == SOURCE or self.is_of_form or self.is_probe)

    @property
    def size(self) -> int:
        return math.ceil(self.time_s)

    def __str__(self) -> str:
        return f"Trial {self.number}"

    def saved_mark(self, folder: "TrialFolder") -> int:
        return int(self.is_done(folder))

    def is_done(self, folder: "TrialFolder") -> bool:
        return folder.path_of(self.number, ".json").exists()


class Outcome(Part):
    trial: Trial
    cost: Cost
    variable_share: float
    """Of the energy, the part that thinning can lower."""
    quality: Quality
    steps: int
    weight_bits: int
    savings: dict[Lever, float]
    """Logarithms of factors, over its parent."""
    judging_s: float
    duration_s: float

    @property
    def number(self) -> int:
        return self.trial.number


@dataclass(frozen=True)
class TrialFolder(WorkFolder):
    def path_of(self, number: int, suffix: str) -> Path:
        return self.root / "trials" / f"{number}{suffix}"

    def save(self, outcome: Outcome, deployment: Deployment) -> None:
        """The outcome comes last, so that it vouches for the network."""
        deployment.save(self.path_of(outcome.number, ".net"), overwrite=True)
        self.write(outcome, self.path_of(outcome.number, ".json"))

    def outcome(self, number: int) -> Outcome:
        return self.read(Outcome, self.path_of(number, ".json"))

    def outcomes(self) -> list[Outcome]:
        found = (self.read(Outcome, path) for path in (self.root / "trials").glob("*.json"))
        return sorted(found, key=lambda outcome: outcome.number)

    def network(self, number: int) -> Network:
        return read_net(self.path_of(number, ".net"))

    def has_network_of(self, file: Path) -> bool:
        """Only then may the file be replaced, since nothing is lost."""
        sha256 = read_net(file).sha256
        return any(self.network(each.number).sha256 == sha256 for each in self.outcomes())
