"""What the user asks for: the least energy within a loss, or the least loss within some costs."""

import math

import numpy as np
from numpy.typing import NDArray

from harness.chip import constants_of
from harness.compiler.tuning.pricing import Cost, priced
from harness.errors import InputError
from harness.graph.channels import families, with_channels
from harness.optimisation.levers.steps import why_steps_are_fixed
from harness.optimisation.problem import Problem
from harness.optimisation.quality import Quality
from harness.options import option
from harness.quantities import value_text
from harness.records import Part

# Costs are priced on a few samples, and the test samples must keep the limit too.
_COST_MARGIN = 1.05


class Limits(Part):
    loss: float | None = None
    energy_j: float | None = None
    latency_s: float | None = None
    chips: int | None = None

    @property
    def are_of_costs(self) -> bool:
        return (self.energy_j, self.latency_s, self.chips) != (None, None, None)

    def excess(self, cost: Cost, margin: float = _COST_MARGIN) -> float:
        """The logarithm of the factor by which energy or latency is too high, or else below 0."""
        pairs = (cost.energy_j, self.energy_j), (cost.latency_s, self.latency_s)
        ratios = [margin * found / most for found, most in pairs if most is not None]
        return math.log(max(ratios)) if ratios else -math.inf

    def allow_cost(self, cost: Cost) -> bool:
        return self.excess(cost) <= 0 and cost.chips <= (self.chips or cost.chips)

    def allow_loss(self, quality: Quality) -> bool:
        return self.loss is None or quality.likely_loss <= self.loss


def check_reachable(problem: Problem, limits: Limits) -> None:
    """By the smallest network that the levers could leave, in steps that do no work at all."""
    if not limits.are_of_costs:
        return
    network = min([problem.source, *problem.pooling_forms.values()], key=lambda n: n.depth)
    kept: dict[int, NDArray[np.bool_]] = {}
    for family in families(network):
        channels = network.shape_of(family.positions[0])[0]
        kept |= dict.fromkeys(
            family.positions, np.arange(channels) % (channels // family.blocks) == 0
        )
    workload = problem.on_few(with_channels(network, kept))
    schedule, constants = workload.schedule, constants_of(problem.board)
    spare = 0 if why_steps_are_fixed(workload) else schedule.typical.shown_steps - 1
    chips = priced(workload, problem.board).cost.chips
    steps = schedule.mean_steps - spare
    step_j = chips * constants["static_w_per_chip"] * constants["shortest_step_s"]
    step_j += workload.network.neurons * constants["neuron_update_j"]
    least = {
        "energy_j": steps * step_j,
        "latency_s": (schedule.mean_latency_steps - spare) * constants["shortest_step_s"],
        "chips": chips,
    }
    for name, lowest in least.items():
        if (limit := getattr(limits, name)) is not None and limit < lowest:
            raise InputError(
                f"No form of {network.name} can meet {option(f'max_{name}')}: even with one "
                f"channel in each layer and no spikes it would need {value_text(name, lowest)}. "
                "Raise the limit."
            )
