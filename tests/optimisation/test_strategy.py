"""Which network is named when none keeps the limits."""

import pytest

from harness.compiler.tuning.pricing import Cost
from harness.optimisation.limits import Limits
from harness.optimisation.outcomes import Outcome, Trial
from harness.optimisation.quality import Quality
from harness.optimisation.strategy import Strategy


def outcome(number, energy_j, loss):
    return Outcome(
        trial=Trial(number=number),
        cost=Cost(energy_j=energy_j, latency_s=1e-5, cores=2, chips=1),
        variable_share=0.5,
        quality=Quality(metric="accuracy", value=0.9 - loss / 100, loss=loss, likely_loss=loss),
        steps=1,
        weight_bits=8,
        savings={},
        judging_s=0,
        duration_s=0,
    )


@pytest.mark.parametrize(("most_loss", "nearest"), [(None, 2), (1, 1)])
def test_the_nearest_network_is_not_a_ruined_one(most_loss, nearest):
    past = [outcome(n, *each) for n, each in enumerate([(2e-5, 0), (8e-6, 1), (5.7e-6, 15)])]
    past.append(outcome(3, 5.6e-6, 70))
    strategy = Strategy(Limits(loss=most_loss, energy_j=3e-6), 10, [], [], 120)
    assert strategy.best(past) is None
    assert strategy.nearest(past).number == nearest
