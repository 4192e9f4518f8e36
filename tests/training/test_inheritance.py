import numpy as np
import pytest
import torch

from harness.compiler import read_net
from harness.compiler.net_writer import write_net
from harness.compiler.tuning.pricing import priced
from harness.compiler.workload_setup import make_workload
from harness.datasets import WorkloadOptions
from harness.errors import InputError
from harness.neurons import Relay
from harness.nn.trainer.augmentation import distorted, patched
from harness.nn.trainer.recipe import Descent
from harness.nn.trainer.seeds import seeded
from harness.targets.board_files.reader import find_board
from harness.training.checkpoint import weights_path
from harness.training.inheritance import Ancestors
from harness.training.job import train, trainer_of
from harness.training.spec import Spec, hidden_widths
from harness.training.spec_files import changed

RESIDUAL = [
    {"type": "conv", "channels": 16, "name": "stem"},
    {"type": "conv", "channels": 16},
    {"type": "conv", "channels": 16, "add": "stem"},
    {"type": "conv", "channels": 16, "stride": 2, "groups": 2},
]


def price(network, inputs):
    options = WorkloadOptions(data=inputs / "data.npz", samples=24)
    return priced(make_workload(network, options), find_board("loihi2"))


def heir_of(job, data, inputs, folder, **descent):
    """The parent, the heir's job, and its ancestors."""
    parent = train(job, data, folder / "parent.net", has_heirs=True)
    found = price(parent, inputs)
    pairs = zip(found.prices, parent.layers, strict=True)
    descent = Descent(
        parent_sha256=parent.sha256,
        inherited_passes=job.recipe.epochs,
        largest_messages=(),
        prices_j=[own for own, layer in pairs if not isinstance(layer.neuron, Relay)],
        parent_energy_j=found.cost.energy_j,
        loss_per_saving=0.05,
        **descent,
    )
    weights = weights_path(folder / "parent.net")
    return parent, changed(job, descent=descent), Ancestors(weights, weights)


def accuracy(network):
    return network.metadata["training"]["validation_accuracy"]


def test_an_heir_starts_where_its_parent_ended(job, data, inputs, tmp_path):
    parent, heir, ancestors = heir_of(job, data, inputs, tmp_path)
    once = job.recipe.lasting(1, len(data.training))
    inherited = train(changed(heir, recipe=once), data, tmp_path / "heir.net", ancestors=ancestors)
    fresh = train(changed(job, recipe=once), data, tmp_path / "fresh.net")
    assert accuracy(inherited) > accuracy(parent) - 0.05 > accuracy(fresh) + 0.2

    ancestors.parent.unlink()
    with pytest.raises(InputError, match=r"parent\.net\.weights\.npz is missing"):
        train(heir, data, tmp_path / "orphan.net", ancestors=ancestors)


@pytest.mark.parametrize("is_residual", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_thinning_meets_its_goal_and_goes_on_after_a_stop(job, data, inputs, tmp_path, is_residual):
    job = changed(job, spec=Spec(input_size=12, layers=RESIDUAL)) if is_residual else job
    parent, heir, ancestors = heir_of(job, data, inputs, tmp_path, energy_share=0.6)

    def stop(epoch):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(heir, data, tmp_path / "stopped.net", stop, ancestors=ancestors)
    stopped, whole = (
        train(heir, data, tmp_path / name, ancestors=ancestors)
        for name in ("stopped.net", "whole.net")
    )
    assert stopped.sha256 == whole.sha256
    share = price(whole, inputs).cost.energy_j / heir.descent.parent_energy_j
    assert share == pytest.approx(0.6, abs=0.15)
    assert sum(hidden_widths(whole)) < sum(hidden_widths(parent))
    assert accuracy(whole) > accuracy(parent) - 0.08


def test_a_layer_that_loses_every_weight_can_still_be_stored(job, data, inputs, tmp_path):
    _, heir, ancestors = heir_of(job, data, inputs, tmp_path)
    trainer = trainer_of(heir, ancestors)(data.graph(job.spec), data.training, job.recipe, 0)
    trainer.model.output_weight.data.zero_()
    write_net(trainer.export(), tmp_path / "ruined.net")
    assert np.count_nonzero(read_net(tmp_path / "ruined.net").layers[-1].synapse.weight) == 1


@pytest.mark.parametrize(("updates", "epochs", "passes"), [(7, 1, 1), (50, 1, 5), (101, 3, 5)])
def test_a_run_of_so_many_updates_ends_in_its_last_epoch(job, updates, epochs, passes):
    recipe = job.recipe.lasting(updates, 10 * job.recipe.batch_size)
    assert (recipe.epochs, recipe.passes) == (epochs, passes)


def test_a_patch_brings_as_much_of_its_answer_as_it_covers():
    images, generator = torch.arange(4.0).view(4, 1, 1, 1).expand(4, 1, 9, 14), seeded(0)
    found = [patched(images, torch.eye(4), 1, generator) for _ in range(40)]
    for mixed, answers in found:
        torch.testing.assert_close(mixed.mean((1, 2, 3)), answers @ torch.arange(4.0))
    assert 10 < sum(not torch.equal(mixed, images) for mixed, _ in found) < 30


def test_grey_images_are_mixed_and_never_moved():
    images = torch.rand((1, 1, 8, 8), generator=seeded(0)).repeat(16, 1, 1, 1)
    assert all(distorted(images, torch.eye(16), 1, seeded(n))[0].equal(images) for n in range(5))


def test_distortion_grows_with_its_strength_and_keeps_the_range():
    images = 3 * torch.rand((16, 3, 8, 8), generator=seeded(0))
    changes = []
    for strength in (1e-6, 0.1, 1):
        found, _ = distorted(images, torch.eye(16), strength, seeded(1))
        assert images.min() <= found.min() and found.max() <= images.max()
        changes.append(float((found - images).abs().mean()))
    assert changes[0] < 1e-4 and np.all(np.diff(changes) > 0.01)
