"""All that decides a search's result."""

import math
from collections.abc import Mapping

from pydantic import Field

from harness.nn.trainer.recipe import Recipe, Settings
from harness.options.samples import MappingName
from harness.options.search import (
    DEFAULT_BUDGET,
    DEFAULT_FINALISTS,
    DEFAULT_INITIALISATIONS,
    MAX_BUDGET,
)
from harness.options.training import DEFAULT_SEED
from harness.quantities import value_text
from harness.records import Figure
from harness.search.spaces.space import Space

_NOUNS = {"energy_j": "energy", "latency_s": "latency", "chips": "chips"}
_THINNED_BY = 4


class Scoring(Settings):
    score: str = "gmg"
    """A built-in name, or `module:function`."""
    seed: int = Field(default=DEFAULT_SEED, ge=0)
    initialisations: int = Field(default=DEFAULT_INITIALISATIONS, ge=1, le=1000)
    samples: int = Field(default=2, ge=2, le=1024, multiple_of=2)
    """For each initialisation."""
    weights: int = Field(default=100, ge=1, le=100_000)
    """For each layer."""


class Limits(Settings):
    """Named as the metrics that they bound."""

    energy_j: float | None = Field(default=None, gt=0)
    latency_s: float | None = Field(default=None, gt=0)
    parameters: int | None = Field(default=None, ge=1)
    chips: int | None = Field(default=None, ge=1)

    @property
    def needs_chip(self) -> bool:
        return bool(self.energy_j or self.latency_s or self.chips)

    @property
    def text(self) -> str:
        given = ((name, limit) for name, limit in self if limit)
        return ", ".join(f"{_NOUNS.get(n, n)} {value_text(n, limit)}" for n, limit in given)

    def before_thinning(self) -> "Limits":
        """What a network may cost, and yet be thinned to within these."""
        costs = {"energy_j": self.energy_j, "latency_s": self.latency_s}
        return self.model_copy(update={n: v and v * _THINNED_BY for n, v in costs.items()})

    def load(self, parameters: int, figures: Mapping[str, Figure]) -> float:
        """The largest ratio of a figure to its limit."""
        return max((v / limit for _, v, limit in self._bounded(parameters, figures)), default=0)

    def breach(self, parameters: int, figures: Mapping[str, Figure]) -> str | None:
        """By each figure's value, and not the ends of its interval."""
        for name, value, limit in self._bounded(parameters, figures):
            if value > limit:
                return (
                    f"{_NOUNS.get(name, name)} of {value_text(name, value)} is over the limit of "
                    f"{value_text(name, limit)}"
                )
        return None

    def _bounded(
        self, parameters: int, figures: Mapping[str, Figure]
    ) -> list[tuple[str, float, float]]:
        values = {name: figure.value for name, figure in figures.items()}
        values["parameters"] = parameters
        return [(name, values[name], limit) for name, limit in self if limit and name in values]


class ParetoPlan(Settings):
    """The defaults are for the folders that name none. `NEW_PARETO` is what a new search takes."""

    finalists: int = Field(default=4, ge=1, le=MAX_BUDGET)
    mapping: MappingName = "compact"
    rounds: int = Field(default=0, ge=0, le=20)
    """Of thinning. With none, no network inherits another's weights either."""
    time_s: float | None = Field(default=None, gt=0)
    """It takes the place of every number of epochs."""


NEW_PARETO = ParetoPlan(finalists=DEFAULT_FINALISTS, mapping="balanced", rounds=4)


class StudyPlan(Settings):
    """Scores and repeats are no part of it, so that a finished study can add to them."""

    images: int | None = Field(default=None, ge=20)
    """Of the training set. By default, all."""


class SearchSettings(Settings):
    preset: str
    space: Space
    budget: int = Field(default=DEFAULT_BUDGET, ge=1, le=MAX_BUDGET)
    seed: int = Field(default=DEFAULT_SEED, ge=0)
    scoring: Scoring = Scoring()
    top_k: int = Field(ge=1, le=MAX_BUDGET)
    shortlist_epochs: int = Field(ge=1, le=100_000)
    recipe: Recipe
    """The winner's. The shortlist differs in its epochs alone."""
    limits: Limits | None = None
    pareto: ParetoPlan | None = None
    study: StudyPlan | None = None

    @property
    def candidates(self) -> int:
        return min(self.budget, self.space.size)

    @property
    def weighs_energy(self) -> bool:
        return bool(self.limits or self.pareto or self.study)

    @property
    def is_balanced(self) -> bool:
        return self.pareto is not None and self.pareto.mapping == "balanced"

    @property
    def thinning_rounds(self) -> int:
        return self.pareto.rounds if self.pareto else 0

    @property
    def time_s(self) -> float | None:
        return self.pareto.time_s if self.pareto else None

    @property
    def thinning_epochs(self) -> int:
        return math.ceil(self.recipe.epochs / 3)

    def rungs(self, scored: int) -> list[tuple[int, int]]:
        """How many networks each stage before the thinning trains, and for how many epochs."""
        count, epochs, rungs = min(self.top_k, scored), self.shortlist_epochs, []
        if not self.pareto:
            return [(count, epochs), (1, self.recipe.epochs)]
        one_in = 3 if self.pareto.rounds else 2
        while count > self.pareto.finalists and (self.time_s or epochs < self.recipe.epochs):
            rungs.append((count, epochs))
            count, epochs = max(math.ceil(count / one_in), self.pareto.finalists), 2 * epochs
        return [*rungs, (min(count, self.pareto.finalists), self.recipe.epochs)]
