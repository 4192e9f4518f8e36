from contextlib import contextmanager

import numpy as np
import pytest
import torch

from harness.graph import Conv, Unweighted
from harness.nn.arithmetic import channels_last, sent_in_training, weigh_roughly
from harness.nn.cpu import threads
from harness.nn.cpu.neurons import Limits
from harness.nn.cpu.toom_cook import GEOMETRIES, TILE, transforms
from harness.nn.folded_batch_norm import FoldedLayer
from harness.nn.trainer.seeds import seeded
from harness.training.spec import Spec

SHAPES = pytest.mark.parametrize("shape", [(9, 5, 7, 3), (6, 1, 4, 4), (5, 8, 1, 1), (12, 7)])
PRECISIONS = pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])


@contextmanager
def team_of(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threads.own_threads():
            yield
        assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(before)


def by_both(monkeypatch, function):
    """With the compiled kernels on three threads, and with PyTorch's."""
    with team_of(3):
        ours = function()
    monkeypatch.setattr(threads, "MOST_THREADS", 0)
    return zip(ours, function(), strict=True)


def drawn(shape, seed, precision=torch.float32):
    return channels_last(3 * torch.randn(shape, generator=seeded(seed))).to(precision)


def assert_near(ours, theirs, tolerance):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert (ours.float() - theirs.float()).norm() <= tolerance * theirs.float().norm()


@pytest.mark.parametrize(("kernel", "stride"), GEOMETRIES)
def test_the_transforms_give_a_convolution_with_fewer_products(kernel, stride):
    random, matrices = np.random.default_rng(0), transforms(kernel, stride)
    taps, window = random.normal(size=kernel), random.normal(size=stride * (TILE - 1) + kernel)
    products = (matrices.kernel @ taps) * (matrices.input @ window)
    np.testing.assert_allclose(matrices.output.T @ products, np.correlate(window, taps)[::stride])
    assert len(products) < TILE * kernel


@pytest.mark.parametrize(("kernel", "stride"), GEOMETRIES)
@pytest.mark.parametrize(
    ("images", "outputs", "groups", "is_padded"),
    [
        ((7, 8, 33, 18), 32, 1, True),  # Several rounds of tiles, which end within an image.
        ((2, 48, 1, 5), 80, 2, True),
        ((4, 64, 9, 8), 8, 1, False),
        ((3, 3, 12, 12), 16, 1, True),
    ],
)
def test_a_tiled_convolution_is_pytorchs(kernel, stride, images, outputs, groups, is_padded):
    shape, padding = (outputs, images[1] // groups, kernel, kernel), kernel // 2 * is_padded
    conv = Conv(Unweighted(shape), (stride, stride), (padding, padding), groups=groups)
    given = drawn(images, 0).requires_grad_(), drawn(shape, 1).requires_grad_()
    with team_of(2):
        sums = weigh_roughly(conv, *given)
        gradient = drawn(sums.shape, 2)
        ours = sums, *torch.autograd.grad(sums, given, gradient)
    assert "Tiled" in sums.grad_fn.name()
    exact = torch.conv2d(*(each.double() for each in given), None, stride, padding, 1, groups)
    theirs = exact.float(), *torch.autograd.grad(exact, given, gradient.double())
    for pair in zip(ours, theirs, strict=True):
        assert_near(*pair, 2e-4 if (kernel, stride) == (7, 1) else 2e-5)


@pytest.mark.parametrize("add", [None, "first"])
@pytest.mark.parametrize(
    "kind", [{"channels": 5, "type": "conv"}, {"features": 7, "type": "dense"}]
)
@PRECISIONS
def test_compiled_batch_norm_is_pytorchs(monkeypatch, add, kind, precision):
    layers = [kind | {"name": "first"}, kind, kind | {"add": add}]
    layer = Spec(input_size=(7, 3), layers=layers).graph(1, 2).layers[3]
    shape = 9, *layer.shape[: 3 if kind["type"] == "conv" else 1]

    def run():
        folded = FoldedLayer(layer, seeded(0))
        folded.limit, folded.shift.data = 0.5, drawn(shape[1:2], 1) / 10
        if precision == torch.bfloat16:  # Its rounding would move values across a threshold.
            folded.threshold, folded.shift.data = 2**-10, folded.shift.data + 20
        received = [(drawn(shape, 2, precision) + 2).requires_grad_()]
        received += [drawn(shape, 3, precision).requires_grad_()] if add else []
        sent, means = folded.respond(received)
        loss = (sent * drawn(shape, 4)).sum() + 100 * folded.activity(means()).mean()
        gradients = torch.autograd.grad(loss, (*received, *folded.parameters()))
        return sent, means(), folded.batch_mean, folded.batch_variance, folded.spread, *gradients

    for pair in by_both(monkeypatch, run):
        assert_near(*pair, 1e-4 if precision == torch.float32 else 2e-2)


@SHAPES
@PRECISIONS
def test_the_compiled_step_is_pytorchs(monkeypatch, shape, precision):
    def run():
        # Sixteenths, so that some changes equal the threshold and bfloat16 subtracts exactly.
        potential = ((drawn(shape, 0) * 4).round() / 16).to(precision).requires_grad_()
        threshold = torch.tensor(0.25, requires_grad=True)
        sent = sent_in_training(potential, threshold, Limits(-1, 0.5, 0.003))
        gradient = drawn(shape, 1, precision) / 1000
        return sent, *torch.autograd.grad(sent, (potential, threshold), gradient)

    sent, *gradients = by_both(monkeypatch, run)
    assert torch.equal(*sent)
    for ours, theirs in gradients:
        torch.testing.assert_close(ours, theirs, atol=5e-5, rtol=0.01)
