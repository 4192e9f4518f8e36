"""What a network costs under its balanced mapping, and what one more of each count would add."""

from typing import NamedTuple

import numpy as np

from harness.board import ChipBoard
from harness.chip import compact_mapping, constants_of, price
from harness.chip.balancer import balance
from harness.chip.costs import dynamic_energy_j
from harness.chip.load import Work
from harness.compiler.spike_sample import sample_demand
from harness.compiler.workload import Workload
from harness.graph.channels import families
from harness.nn.pruning import LayerPrice
from harness.records import Part

_SAMPLES, _STEPS = 24, 600


class Cost(Part):
    """Estimated, for one sample."""

    energy_j: float
    latency_s: float
    cores: int
    """The fewest that hold it."""
    chips: int


class Priced(NamedTuple):
    cost: Cost
    prices: list[LayerPrice]
    variable_j: float
    """What thinning can lower. The rest is of empty steps, the input, and neurons that stay."""
    core_prices: list[LayerPrice]
    """The same with cores in place of joules."""


def priced(workload: Workload, board: ChipBoard) -> Priced:
    """From a few of its samples. A network too large for the board is priced on a larger one."""
    network, schedule = workload.network, workload.schedule
    compact = compact_mapping(network, board)
    if not compact.fits:
        compact = compact_mapping(network, board.model_copy(update={"chips": compact.chips}))
    demand = sample_demand(workload, compact, _SAMPLES, _STEPS)
    mapping, constants = balance(demand, quick=True), constants_of(board)
    meter = demand.metered(mapping)
    samples = demand.steps / schedule.mean_steps
    whole = price(meter.load(samples, schedule.mean_latency_steps), constants)
    static_w = compact.chips * constants["static_w_per_chip"]
    free = {position for family in families(network) for position in family.positions}
    fixed = [position for position in range(len(network.layers)) if position not in free]
    passes = max(
        network.layers[p].passes * mapping.tilings[p].neurons_per_core.max() for p in fixed
    )
    shortest_s = max(constants["shortest_step_s"], passes * constants["neuron_pass_s"])
    idle_j = static_w * shortest_s * schedule.mean_steps
    waiting_j = max(whole.energy_j - whole.dynamic_energy_j - idle_j, 0)

    first_trained = int(network.has_input_neurons)
    works = meter.work_by_layer(samples)
    spent_j = np.array([dynamic_energy_j(work, constants) for work in works])
    slowest_s = np.array(list(meter.time_by_cause_s.values())[: len(works)])
    # Once the slowest layer is quicker another takes its place, so the others pay a share too.
    shares = (spent_j / spent_j.sum() + slowest_s / (slowest_s.sum() or 1)) / 2
    prices, input_j = [], 0.0
    for layer, work, share, arriving in zip(
        network.layers, works, shares, demand.spikes, strict=True
    ):
        messages = [float(steps.frames.sum()) / samples for steps in arriving]
        own = _layer_price(work, sum(messages), layer.neurons, share * waiting_j, constants)
        sent = zip(layer.connections, messages, strict=True)
        input_j += own.message_j * sum(count for c, count in sent if c.source < first_trained)
        prices.append(own)
    cost = Cost(
        energy_j=whole.energy_j, latency_s=whole.latency_s, cores=compact.cores, chips=compact.chips
    )
    by_cores = [
        LayerPrice(0, 0, tiling.cores / layer.neurons)
        for layer, tiling in zip(network.layers, compact.tilings, strict=True)
    ]
    fixed_j = input_j + sum(prices[p].neuron_j * network.layers[p].neurons for p in fixed)
    return Priced(cost, prices, float(whole.energy_j - idle_j - fixed_j), by_cores)


def _layer_price(
    work: Work, messages: float, neurons: int, waiting_j: float, constants: dict[str, float]
) -> LayerPrice:
    """A layer's time goes with its operations, the messages that it reads and its neurons."""
    parts = (
        Work(synops=work.synops, graded_synops=work.graded_synops),
        Work(messages=work.messages, hops=work.hops, core_steps=work.core_steps / 2),
        work._replace(
            synops=0, graded_synops=0, messages=0, hops=0, core_steps=work.core_steps / 2
        ),
    )
    spent_j = np.array([dynamic_energy_j(part, constants) for part in parts])
    spent_j *= 1 + waiting_j / spent_j.sum()
    counts = np.array([work.synops, messages, neurons])
    return LayerPrice(*np.divide(spent_j, counts, out=np.zeros(3), where=counts > 0).tolist())
