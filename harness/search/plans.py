"""How one network of a Pareto search is trained. It is settled once, and then stored."""

from pathlib import Path

from harness.nn.trainer.recipe import Descent, Recipe
from harness.records import Part


class Plan(Part):
    recipe: Recipe
    descent: Descent | None = None
    parent: Path | None = None
    teacher: Path | None = None
    """Both are networks, relative to the search's folder."""

    @property
    def is_thinning(self) -> bool:
        return self.descent is not None and self.descent.energy_share < 1


class Duration(Part):
    duration_s: float
