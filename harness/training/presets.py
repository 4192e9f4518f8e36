"""The defaults of a new run."""

from pathlib import Path

from harness.errors import InputError
from harness.files import shipped
from harness.migrations.training import unstored_defaults
from harness.nn.trainer.recipe import RECIPES, Recipe, Settings


class Preset(Settings):
    data: str | None = None
    width: float
    """Multiplies a search space's own."""
    top_k: int
    shortlist_epochs: int
    first_rung: tuple[int, int]
    """Pareto mode's `top_k` and `shortlist_epochs`."""


class Defaults(Settings):
    presets: dict[str, Preset]
    recipes: dict[str, Recipe]
    pareto_score: str
    models: Path
    """The folder of built-in specs and spaces."""

    def preset(self, name: str) -> Preset:
        if name not in self.presets:
            raise InputError(f"There is no preset '{name}'. Choose from {', '.join(self.presets)}.")
        return self.presets[name]


PRESETS = {
    "paper": Preset(data="cifar10", width=1, top_k=20, shortlist_epochs=30, first_rung=(18, 4)),
    "cpu": Preset(
        data="fashion-mnist", width=1 / 3, top_k=6, shortlist_epochs=1, first_rung=(6, 1)
    ),
    "sound": Preset(width=1, top_k=6, shortlist_epochs=3, first_rung=(9, 3)),
    "events": Preset(width=1, top_k=4, shortlist_epochs=2, first_rung=(6, 1)),
}
# No score predicts accuracy much better than this free one: see docs/scores.md.
PARETO_SCORE = "multiply-adds"
TODAY = Defaults(
    presets=PRESETS, recipes=RECIPES, pareto_score=PARETO_SCORE, models=shipped("models")
)
UNSTORED = Defaults(**unstored_defaults())
"""Of runs that do not say what their defaults were."""
