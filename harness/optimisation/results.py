"""What `optimise` gives."""

import math
from collections import defaultdict
from pathlib import Path

from harness.comparison.sentences import verdict_text
from harness.comparison.verdicts import Pair
from harness.compiler.tuning.pricing import Cost
from harness.optimisation.limits import Limits
from harness.optimisation.outcomes import SOURCE, Outcome
from harness.optimisation.quality import Quality
from harness.records import Part, Record, WithNotices

_NOTABLE_SAVING = 0.01


class FrontPoint(Part):
    """Its figures are those by which it was chosen, and of no test sample."""

    file: Path
    cost: Cost
    quality: Quality
    steps: int
    is_result: bool


class Optimisation(WithNotices, Part):
    file: Path | None
    """None if no network is within the limits. `result` is then of the nearest."""
    folder: Path
    limits: Limits
    source: Record
    mapped: Record
    """The source with the balanced mapping alone."""
    result: Record
    against_mapped: Pair
    savings: dict[str, float]
    """By lever, the factor by which it lowered the energy when it was pulled."""
    front: list[FrontPoint]
    trials: int

    def __repr__(self) -> str:
        return "\n".join([verdict_text(self.against_mapped), *self.warnings])

    __str__ = __repr__


def savings_of(chosen: Outcome, past: list[Outcome]) -> dict[str, float]:
    by_number, totals = {each.number: each for each in past}, defaultdict[str, float](float)
    while chosen.number != SOURCE:
        for lever, saving in chosen.savings.items():
            totals[lever] += saving
        chosen = by_number[chosen.trial.parent]
    ranked = sorted(totals.items(), key=lambda item: -item[1])
    return {lever: math.exp(total) for lever, total in ranked if abs(total) >= _NOTABLE_SAVING}
