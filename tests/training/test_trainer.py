from dataclasses import replace

import numpy as np
import pytest
import torch

from harness.compiler import read_net
from harness.compiler.workload_setup import make_workload
from harness.datasets import WorkloadOptions
from harness.errors import InputError
from harness.nn import arithmetic, folded_batch_norm
from harness.nn.arithmetic import SigmaDeltaStep, limits_of, message
from harness.nn.folded_batch_norm import with_blank
from harness.nn.one_step import SettledNetwork, weighted
from harness.nn.trainer import loop
from harness.nn.trainer.augmentation import crop_and_flip, cut_out
from harness.nn.trainer.optimiser import orthogonalise, orthogonalise_by_blocks
from harness.nn.trainer.recipe import RECIPES
from harness.nn.trainer.seeds import seeded
from harness.profiling import profile
from harness.simulator import Simulator, run_samples
from harness.training import objective, trainer
from harness.training.batches import Images
from harness.training.data import save_samples
from harness.training.job import epochs_left, train
from harness.training.spec_files import changed
from tests.training.test_branches import SPEC as BRANCHING

CPU = torch.device("cpu")


def test_training_learns_and_stays_in_the_chips_ranges(trained, data):
    network, path = trained
    (record,) = profile(path)
    assert record.workload.samples == data.held_out_test.count
    assert record.metrics["accuracy"].value > 0.65
    assert record.metrics["wide_messages"].value == record.metrics["wrapped_sums"].value == 0
    assert all(np.abs(layer.synapse.weight).max() <= 127 for layer in network.layers[1:])
    assert read_net(path).sha256 == network.sha256


def test_with_no_fingerprint_the_training_data_is_known_by_its_name(trained, data, tmp_path):
    network = trained[0].with_metadata({"training": {"data": "birds.npz"}})
    for name, expected in (("birds.npz", True), ("bees.npz", False)):
        save_samples(data.validation_samples, tmp_path / name)
        workload = make_workload(network, WorkloadOptions(data=tmp_path / name))
        assert any(note.code == "training-data" for note in workload.warnings()) == expected


def test_validation_runs_exactly_what_the_simulator_runs(trained, data, tmp_path):
    network, _ = trained
    save_samples(data.validation_samples, tmp_path / "validation.npz")
    workload = make_workload(network, WorkloadOptions(data=tmp_path / "validation.npz"))
    batches = run_samples(Simulator(network), workload, workload.schedule)
    simulated = np.concatenate([batch.answers for batch in batches])

    inputs, labels = next(data.validation.in_order(1000))
    np.testing.assert_array_equal(SettledNetwork(network, CPU)(inputs) * 64**3, simulated)
    accuracy = (simulated.argmax(1) == labels.numpy()).mean()
    assert network.metadata["training"]["validation_accuracy"] == accuracy


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_folding_keeps_the_trained_function(job, data, monkeypatch, precision):
    monkeypatch.setattr(loop, "training_precision", lambda device: precision)
    run = trainer.SpecTrainer(
        job.spec.graph(1, 10), data.training, changed(job.recipe, epochs=1), 0
    )
    run.run_epoch(0)
    inputs, _ = next(data.training.in_order(640))
    folded = SettledNetwork(run.export(), CPU)(inputs)
    with torch.no_grad():
        unfolded = run.model(inputs.to(precision))
    assert (folded - unfolded).norm() < 0.15 * unfolded.norm()


def test_a_change_that_equals_the_threshold_is_sent_and_floored():
    change = torch.tensor([6 / 64, 6 / 64 - 2**-18, -6 / 64, 1 + 2**-13, -1 - 2**-13])
    assert message(change, 6 / 64).tolist() == [6 / 64, 0, -6 / 64, 1, -1 - 2**-12]


def test_training_neurons_at_zero_rest_are_slayers_but_for_the_floor():
    potential = torch.randn(9, 50, generator=seeded(0)).clamp(-3, 3)
    potential[0] = 0
    potential.requires_grad_()
    ours = SigmaDeltaStep.apply(potential, 6 / 64, None, limits_of(potential, -4, 4))
    slayers = SigmaDeltaStep.apply(potential, 6 / 64, None, None)
    torch.testing.assert_close(ours, slayers, atol=2**-12, rtol=0)
    gradients = [torch.autograd.grad(output.sum(), potential)[0] for output in (ours, slayers)]
    assert torch.equal(*gradients)


def test_the_range_penalty_pulls_large_activations_back(job, data, monkeypatch):
    monkeypatch.setattr(folded_batch_norm, "INITIAL_GAIN", 2.0)
    recipe = changed(job.recipe, rate=0.05)

    def largest_message():
        run = trainer.SpecTrainer(job.spec.graph(1, 10), data.training, recipe, 0)
        for epoch in range(2):
            run.run_epoch(epoch)
        return trainer.evaluate(run.export(), data.validation)[1]

    assert largest_message() < 8
    monkeypatch.setattr(arithmetic, "RANGE_PENALTY", 0.0)
    assert largest_message() > 8


def test_close_calls_tighten_the_range(job, data, tmp_path, monkeypatch):
    # Dim images and a low limit, so that the largest message is a hidden layer's and is penalised.
    dim = {part: replace(getattr(data, part), input_gain=64) for part in ("training", "validation")}
    monkeypatch.setattr(objective, "POTENTIAL_LIMIT", 1.5)
    monkeypatch.setattr(arithmetic, "RANGE_PENALTY", 1.0)  # A few steps must show its effect.

    def largest_messages(close_call):
        monkeypatch.setattr(objective, "CLOSE_CALL", close_call)
        network = train(job, replace(data, **dim), tmp_path / f"{close_call}.net")
        return [epoch["largest_message"] for epoch in network.metadata["training"]["history"]]

    tight, usual = largest_messages(0), largest_messages(8)
    assert tight[0] == usual[0] and tight[-1] < usual[-1]


@pytest.mark.parametrize("preset", RECIPES)
def test_an_interrupted_run_ends_as_an_uninterrupted_one(job, data, tmp_path, preset):
    job = changed(job, recipe=changed(RECIPES[preset], epochs=2))

    def stop(epoch):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(job, data, tmp_path / "a.net", stop)
    assert epochs_left(job, data, tmp_path / "a.net") == 1
    with pytest.raises(InputError, match="other settings"):
        train(changed(job, seed=1), data, tmp_path / "a.net")
    resumed, whole = (train(job, data, tmp_path / name) for name in ("a.net", "b.net"))
    assert resumed.sha256 == whole.sha256
    assert not list(tmp_path.glob("*.checkpoint.npz"))


def test_a_checkpoint_that_needs_pickle_is_refused(job, data, tmp_path):
    np.savez(tmp_path / "a.net.checkpoint.npz", format=np.array([{}], dtype=object))
    with pytest.raises(InputError, match="damaged"):
        train(job, data, tmp_path / "a.net")


def test_the_paper_preset_has_the_published_rates():
    recipe = RECIPES["paper"]
    rates = [recipe.rate * recipe.rate_share(epoch) for epoch in (0, 2.5, 5, 99.9, 100, 149)]
    assert rates == pytest.approx([0.001, 0.003, 0.005, 0.005, 0.0005, 0.0005])


def test_crops_shift_in_zeros_and_flips_mirror():
    image = torch.arange(1, 7, dtype=torch.int8).view(1, 1, 2, 3).repeat(3, 1, 1, 1)
    offsets, flips = torch.tensor([[1, 1], [0, 2], [1, 1]]), torch.tensor([False, False, True])
    assert crop_and_flip(image, 1, offsets, flips)[:, 0].tolist() == [
        [[1, 2, 3], [4, 5, 6]],
        [[0, 0, 0], [2, 3, 0]],
        [[3, 2, 1], [6, 5, 4]],
    ]


def epoch_of(images, number, shown=None, **changes):
    recipe = changed(RECIPES["cpu"], batch_size=4, **changes)
    shown = torch.arange(len(images)) if shown is None else shown
    batches = images.shuffled(recipe, shown, number, seeded(number), torch.float32)
    inputs, labels, numbers = map(torch.cat, zip(*batches, strict=True))
    assert torch.equal(labels, images.labels[numbers])
    return inputs[labels.argsort()]


def test_the_cpu_recipe_mirrors_each_image_in_every_second_epoch():
    levels = torch.randint(33, (8, 1, 8, 8), dtype=torch.int8, generator=seeded(0))
    images = Images(levels, torch.arange(8), 192)
    first, second, third = (epoch_of(images, number, shift_pixels=0) for number in range(3))
    assert torch.equal(first, second.flip(3)) and torch.equal(first, third)
    assert (first == images.inputs(levels)).flatten(1).all(1).sum() == 4
    twice = epoch_of(images, 0, torch.tensor([0, 1, 2, 3, 4, 5, 6, 0]), shift_pixels=0)
    assert torch.equal(twice[0], twice[1].flip(2))


def test_the_hardest_third_is_shown_twice_except_in_the_first_and_last_epoch(job, data):
    images = data.training.part(slice(192))
    recipe = changed(RECIPES["cpu"], epochs=3)
    run = trainer.SpecTrainer(data.graph(job.spec), images, recipe, 0)

    def showings(epoch):
        return torch.cat([numbers for *_, numbers in run.batches(epoch)]).bincount(None, 192)

    run.run_epoch(0)
    errors, counts = run.state()["errors"], showings(1)
    assert counts.bincount().tolist() == [64, 64, 64]
    assert errors[counts == 2].min() >= errors[counts < 2].max() and errors.min() > 0
    assert (showings(0) == 1).all() and (showings(2) == 1).all()


def test_the_cpu_recipe_shifts_in_no_black():
    images = Images(torch.full((8, 1, 16, 16), 9, dtype=torch.int8), torch.arange(8), 192)
    assert epoch_of(images, 0).min() > 0 == epoch_of(images, 0, extend_edges=False).min()


def test_cutout_fills_one_whole_square_with_the_mean_colour():
    images = torch.rand(200, 3, 8, 12, generator=seeded(0))
    cut = cut_out(images, 5, seeded(1))
    covered = cut != images
    assert (covered.any(3).sum(2) == 5).all() and (covered.sum((2, 3)) == 25).all()
    assert covered.any(0).all()
    assert torch.equal(cut[covered].view(200, 3, 25)[..., 0], images.mean((2, 3)))


def test_a_hidden_weight_that_is_no_number_ends_the_run(job, data, tmp_path, monkeypatch):
    def spoilt(self, epoch):
        self.model.hidden[0].weights[0].data.view(-1)[0] = torch.nan
        return run_epoch(self, epoch, batch_limit=1)

    run_epoch = trainer.SpecTrainer.run_epoch
    monkeypatch.setattr(trainer.SpecTrainer, "run_epoch", spoilt)
    with pytest.raises(trainer.DivergedError, match="epoch 1"):
        train(job, data, tmp_path / "model.net")


def test_a_cutout_that_hides_the_image_is_refused(job, data):
    with pytest.raises(InputError, match="9 at most"):
        trainer.SpecTrainer(
            data.graph(job.spec), data.training, changed(job.recipe, cutout_pixels=10), 0
        )


@pytest.mark.parametrize("is_branching", [False, True])
def test_exported_channels_are_centred_as_the_network_really_settles(job, data, is_branching):
    spec = changed(BRANCHING if is_branching else job.spec, threshold=0.4)
    recipe = changed(job.recipe, epochs=1)
    images = data.training.part(slice(recipe.batch_size))
    run = trainer.SpecTrainer(data.graph(spec), images, recipe, 0)
    with torch.no_grad():
        for layer in run.model.hidden:
            layer.shift.fill_(0.25)
    settled = SettledNetwork(run.export(), CPU)
    messages, _ = settled.trace(with_blank(images.inputs(images.levels)))
    biased = [each for each in settled.populations if each.bias is not None]
    assert len(biased) == len(spec.layers)
    for each in biased:
        sums = each.weighted_sums([(c, messages[c.source + 1]) for c in weighted(each.layer)])
        assert (sums.movedim(1, -1).flatten(0, -2).mean(0) - 0.25).abs().max() <= 0.51 / 64


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_orthogonalising_brings_singular_values_near_one(shape):
    values = torch.linalg.svdvals(orthogonalise(torch.randn(shape, generator=seeded(1)) * 1e-3))
    assert values.min() > 0.6 and values.max() < 1.25


def test_a_large_matrix_by_blocks_is_as_long_as_an_orthogonal_one():
    found = orthogonalise_by_blocks(torch.randn((1200, 600), generator=seeded(1)))
    assert float(found.norm()) == pytest.approx(600**0.5, rel=0.1)
