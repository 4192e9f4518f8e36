"""`optimise` and `sweep` on a small module, whose classes are plain to see."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import harness
from harness.errors import InputError
from harness.optimisation import trials
from harness.optimisation.outcomes import TrialFolder
from harness.quantities.typed_numbers import parse_points
from tests.compiler.small_modules import column_means, columns, counted, snntorch, spiking
from tests.optimisation.support import column_parts

PARTS = column_parts()


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wasteful():
    """Each class has twelve equal neurons, of Lava's own kind."""
    last = nn.Linear(48, 4, bias=False)
    last.weight.data = torch.eye(4).repeat_interleave(12, 1) / 10
    hidden, output = (
        snntorch.Leaky(0.5, init_hidden=True, reset_mechanism="zero", reset_delay=False)
        for _ in range(2)
    )
    return nn.Sequential(nn.Flatten(), column_means(12), hidden, last, output)


def run(net, images):
    return sum(net(1.3 * images) for _ in range(16))


def value(record, metric):
    return record.metrics[metric].value


@pytest.mark.slow
def test_the_result_is_cheaper_keeps_the_limit_and_is_what_its_file_gives(
    lava_python, board, pretended_clock
):
    net = wasteful()
    weights = copy.deepcopy(dict(net.named_parameters()))
    found = harness.optimise(net, PARTS, run=run, max_loss=3, time_s=600, out="lean.net")
    assert all(torch.equal(p, weights[name]) for name, p in net.named_parameters())

    assert found.against_mapped.verdict == "cheaper"
    assert value(found.result, "energy_j") < value(found.mapped, "energy_j") / 3
    assert value(found.result, "accuracy") > value(found.source, "source_accuracy") - 0.03
    ratio = value(found.mapped, "energy_j") / value(found.result, "energy_j")
    assert np.prod(list(found.savings.values())) == pytest.approx(ratio, rel=0.15)
    # The cheapest trial may also be the best, so the front need not have several points.
    assert all(point.file.exists() for point in found.front)
    tried = TrialFolder(Path("lean-trials")).outcomes()
    offered = [(point.cost.energy_j, point.quality.loss) for point in found.front]
    assert len(tried) > 1 and all(
        any(
            energy_j <= each.cost.energy_j and loss <= each.quality.loss
            for energy_j, loss in offered
        )
        for each in tried
    )
    assert "source" in Path("lean-trials/front.svg").read_text()

    (again,) = harness.profile("lean.net", data=PARTS)
    assert again.network.deployment_sha256 == found.result.network.deployment_sha256
    lava = board("lava", backend="lava-sim", worker={"python": str(lava_python)})
    assert harness.verify("lean.net", lava, data=PARTS).difference is None


@pytest.mark.slow
def test_a_stopped_run_goes_on_and_a_finished_one_trains_no_more(monkeypatch):
    def optimise(**more):
        return harness.optimise(wasteful(), PARTS, run=run, time_s=10, out="lean.net", **more)

    def stop_after_two(text):
        if text.startswith("Trial 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        optimise(notify=stop_after_two)
    first = {path: path.read_bytes() for path in Path("lean-trials/trials").iterdir()}
    found = optimise()
    assert found.trials > 2 and all(path.read_bytes() == held for path, held in first.items())

    monkeypatch.setattr(trials.TrialRunner, "run", lambda *_: pytest.fail("trained again"))
    Path("lean-trials/front/notes.txt").write_text("mine")
    assert optimise().result.network.sha256 == found.result.network.sha256
    assert Path("lean-trials/front/notes.txt").read_text() == "mine"
    with pytest.raises(InputError, match=r"max_loss was 1\.0 and is now 2"):
        optimise(max_loss=2)


@pytest.mark.slow
def test_workers_run_trials_side_by_side_toward_a_limit_on_energy():
    found = harness.optimise(wasteful(), PARTS, run=run, max_energy_j="3uJ", time_s=25, workers=2)
    assert value(found.result, "energy_j") <= 3e-6 < value(found.mapped, "energy_j")
    assert found.file == Path("Sequential-lean.net")


@pytest.mark.slow
def test_a_regression_keeps_its_r2():
    torch.manual_seed(0)
    parts = column_parts(targets=True)
    net = nn.Sequential(nn.Flatten(), nn.Linear(64, 96), nn.ReLU(), nn.Linear(96, 1))
    optimiser, (images, targets) = torch.optim.Adam(net.parameters(), 0.01), parts[0].tensors
    for _ in range(150):
        optimiser.zero_grad()
        nn.functional.mse_loss(net(images), targets).backward()
        optimiser.step()
    found = harness.optimise(net, parts, max_loss=10, time_s=15)
    assert value(found.result, "r2") > 0.9 * value(found.source, "source_r2") > 0.5
    assert value(found.result, "energy_j") < 0.8 * value(found.mapped, "energy_j")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"data": columns()}, "training part and a test part"),
        ({"max_energy_j": "1nJ"}, "No form of Sequential can meet"),
        ({"max_latency_s": "1us"}, "No form of Sequential can meet"),
        ({"time_s": "5"}, "a time with its unit"),
        ({"max_loss": -1}, "max_loss"),
        ({"out": "lean.txt"}, "suffix .net"),
    ],
)
def test_what_cannot_work_is_refused_before_any_training(given, expected, monkeypatch):
    monkeypatch.setattr(trials.TrialRunner, "run", lambda *_: pytest.fail("trained"))
    with pytest.raises(InputError, match=expected):
        harness.optimise(wasteful(), **{"data": PARTS, "run": run} | given)
    assert not list(Path().iterdir())


def test_a_folder_of_the_users_is_left_alone():
    Path("lean-trials").mkdir()
    Path("lean-trials/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        harness.optimise(wasteful(), PARTS, run=run, out="lean.net")


def test_a_saved_network_of_another_run_is_not_replaced():
    harness.compile(spiking(), columns(), run=counted).save("lean.net")
    held = Path("lean.net").read_bytes()
    with pytest.raises(InputError, match="Pass another"):
        harness.optimise(wasteful(), PARTS, run=run, out="lean.net")
    assert Path("lean.net").read_bytes() == held


@pytest.mark.parametrize(
    ("typed", "points"),
    [("1%", 1), ("0,5", 0.5), (" 0.25 points", 0.25), ("0", 0), (1.125, 1.125), (1e-5, 1e-5)],
)
def test_a_loss_is_read_as_people_type_it(typed, points):
    assert parse_points("--max-loss", typed) == points


def test_a_sweep_does_not_pass_off_its_old_rows_under_new_settings():
    harness.sweep(spiking(), columns(), run=counted, steps=2, name="first", out="s")
    with pytest.raises(InputError, match="other settings"):
        harness.sweep(spiking(), columns(), run=counted, steps=2, name="second", out="s")


def test_a_sweep_changes_the_steps_that_a_loop_fixed():
    found = harness.sweep(spiking(), columns(), run=counted, steps="2, 6", prune=[0], name="a_b")
    assert [r.network.name for r in found.records] == [f"a_b, {n} steps, unpruned" for n in (2, 6)]
    for record, steps in zip(found.records, (2, 6), strict=True):

        def own_loop(net, images, steps=steps):
            return sum(net(images) for _ in range(steps))

        (wanted,) = harness.profile(spiking(), data=columns(), run=own_loop)
        for metric in ("accuracy", "synops", "energy_j"):
            assert value(record, metric) == value(wanted, metric)
    assert list(Path("a_b-sweep/figures").glob("*.svg"))
    assert r"a\_b, 2 steps" in next(Path("a_b-sweep/tables").glob("*.tex")).read_text()


def test_a_sweep_of_bits_and_pruning_stores_each_network(cli):
    options = ["--weight-bits", "3;8", "--prune", "0,50%", "--samples", 4, "--out", "s", "--json"]
    records = cli("sweep", "fashion_narrow", "--data", "fashion-mnist", *options).json
    assert len(records) == 4
    few = harness.read_net("s/3-bits-50-pruned/network.net").layers[2].synapse.weight
    assert len(np.unique(few)) <= 7 and np.mean(few == 0) >= 0.5
    stored = {path: path.read_bytes() for path in Path("s").glob("*/*.net")}
    again = cli("sweep", "fashion_narrow", "--data", "fashion-mnist", *options).json
    assert json.dumps(again) == json.dumps(records) and len(stored) == 4


@pytest.mark.slow
def test_training_wins_back_what_pruning_lost():
    given = {"run": run, "prune": 0.97}
    plain = harness.sweep(wasteful(), PARTS, out="plain", **given).records[0]
    tuned = harness.sweep(wasteful(), PARTS, out="tuned", fine_tune=True, time_s=8, **given)
    assert value(tuned.records[0], "accuracy") > value(plain, "accuracy") + 0.1
    assert value(tuned.records[0], "connection_sparsity") >= value(plain, "connection_sparsity")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "nothing to sweep"),
        (["--steps", "1,2"], "answers a still image in one step"),
        (["--prune", "50"], "shares below 1"),
        (["--weight-bits", "4,9"], "from 2 to 8"),
        (["--weight-bits", "4.5"], "from 2 to 8"),
    ],
)
def test_a_sweep_that_cannot_be_made_is_refused(cli, options, expected):
    assert expected in cli("sweep", "fashion_narrow", *options).refusal
