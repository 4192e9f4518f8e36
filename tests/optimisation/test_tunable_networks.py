"""The form that is trained computes what the simulator does, and pruning leaves that so."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from harness import WorkloadOptions, read_net
from harness.compiler.tuning.examples import Examples
from harness.compiler.tuning.recipes import tuning_recipe
from harness.compiler.workload import Workload
from harness.compiler.workload_setup import make_workload
from harness.datasets import Samples
from harness.graph.channels import families
from harness.graph.schedule import plan_schedule
from harness.nn.pruning import LayerPrice
from harness.nn.trainer.seeds import seeded
from harness.nn.tunable.grids import Grid
from harness.nn.tunable.layers import WeightRules
from harness.nn.tunable.network import TunableNetwork
from harness.simulator import Simulator, run_samples
from tests.optimisation.support import answers, case_workload
from tests.support import EXAMPLE, ROOT

QUICK = ["modules/relu_resnet", "modules/snntorch_rleaky", "modules/spikingjelly_sew"]
OTHERS = [
    *(f"modules/{path.parent.name}" for path in sorted(ROOT.glob("tests/modules/*/model.py"))),
    *(f"patterns/{name}" for name in ("delays-as-temporal-conv", "hand-adaptive-lif")),
    *(f"patterns/{name}" for name in ("output-each-step", "staircase-activation")),
]
CASES = [*QUICK, *(pytest.param(c, marks=pytest.mark.slow) for c in OTHERS if c not in QUICK)]


def tunable(workload):
    plain = tuning_recipe(workload.network, 100).model_copy(
        update={"shift_pixels": 0, "flip": False, "stretch": None}
    )
    examples = Examples(workload, workload.count, torch.device("cpu"))
    series = examples.series(np.arange(workload.count), plain, seeded(0))
    model = TunableNetwork(workload.network, workload.schedule, series, WeightRules(), seeded(0))
    return model, series


def assert_equals_simulator(workload):
    model, series = tunable(workload)
    found, wanted = model.answers(model(series)), answers(workload)
    assert np.ptp(wanted) > 0
    if workload.network.settles and not workload.schedule.is_gated:
        # It takes a blank image for the rest, and so misses what the start-up rounded away.
        assert np.corrcoef(found.detach().flatten(), wanted.ravel())[0, 1] > 0.99
    elif workload.network.settles:  # Training leaves out the flooring of each message.
        assert np.abs(found.detach().numpy() - wanted).max() < 0.02 * np.abs(wanted).max()
    else:
        np.testing.assert_allclose(found.detach(), wanted, rtol=1e-6)
    assert model.export().sha256 == workload.network.sha256
    (found * torch.randn(found.shape, generator=seeded(0))).sum().backward()
    assert all(weight.grad.any() for layer in model.layers for weight in layer.weights)


@pytest.mark.parametrize("case", CASES)
def test_it_gives_the_simulators_answers_and_a_gradient_for_every_weight(case):
    assert_equals_simulator(case_workload(case))


def test_a_trained_sigma_delta_network_starts_from_rest():
    options = WorkloadOptions("fashion-mnist", 6)
    assert_equals_simulator(make_workload(read_net(EXAMPLE), options))


def test_recordings_of_their_own_lengths_run_on_the_chips_clock():
    network = read_net(ROOT / "models/spoken-digits.net")
    lengths = np.array([9, 20, 14])
    values = np.random.default_rng(0).random((3, *network.input_shape, 20), np.float32)
    values *= np.arange(20) < lengths[:, None, None, None, None]

    def read(start, stop):
        return values[start:stop, ..., : lengths[start:stop].max()]

    samples = replace(Samples.of_array("made up", values), read=read).lasting(lengths)
    schedule = plan_schedule(network, 20, lengths=lengths)
    assert_equals_simulator(Workload.of(network, samples, schedule))


def pruned(workload, prices, share):
    model, series = tunable(workload)
    pruner = model.pruner([prices] * len(model.layers))
    for _ in range(4):
        run = model(series)
        pruner.see(run.activity)
        model.answers(run).square().mean().backward()
        pruner.prune(share * pruner.energy_j)
        model.zero_grad()
    return model, pruner


@pytest.mark.parametrize("case", [*QUICK, "modules/relu_depthwise"])
def test_closed_channels_go_without_a_change_to_any_answer(case):
    workload = case_workload(case)
    model, pruner = pruned(workload, LayerPrice(0, 0, 1), 0.2)
    masked = model.export()
    narrow = pruner.narrowed(masked)
    assert narrow.neurons < 0.9 * masked.neurons
    assert np.array_equal(*(answers(workload.with_network(n)) for n in (masked, narrow)))


def test_the_operations_in_the_loss_are_those_that_the_simulator_counts():
    workload = case_workload("modules/snntorch_rleaky")
    model, series = tunable(workload)
    counted = model.pruner([LayerPrice(1, 0, 0)] * 2).see(model(series).activity).item()
    batches = run_samples(Simulator(workload.network), workload, workload.schedule)
    synops = sum(layer.synops.sum() for batch in batches for layer in batch.activity)
    # It also counts the few weights that rounded to zero, and the last step's feedback.
    assert 1 <= counted / (synops / workload.count) < 1.1


def test_grouped_layers_lose_as_many_channels_in_each_group():
    network = read_net(ROOT / "models/model-b.net")
    assert [family.blocks for family in families(network)][:4] == [4, 4, 2, 2]


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_a_grid_has_no_more_values_than_its_bits_hold(bits):
    weight = 2 * np.random.default_rng(0).normal(0, 30, 5000).round().clip(-127, 127).astype(int)
    rounded = Grid.for_weights(weight, bits).rounded(weight)
    assert len(np.unique(rounded)) < 2**bits
    assert np.abs(rounded - weight).mean() < {2: 25, 4: 6, 8: 1e-9}[bits]
