import math
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

from harness.compiler import read_net
from harness.nn.arithmetic import weigh
from harness.search.gradients import forward
from harness.search.results import StudyResult
from harness.search.scores import SCORES
from harness.search.scores.initial_weights import Initialisation
from harness.search.scores.proxies import log_synflow, pattern_diversity
from harness.search.strategies.rank_correlation import correlation, expected_best
from harness.training.batches import Images
from harness.training.spec import Spec
from tests.search.conftest import SMALL

pytestmark = pytest.mark.usefixtures("small")
LAYERS = [{"type": "conv", "channels": 8}, {"type": "conv", "channels": 8, "groups": 2}]
CHAIN = Spec(input_size=6, layers=LAYERS).graph(1, 3).without_input_neurons()
INITIALISATION = Initialisation((0, 0), 10, Images(torch.zeros(0), torch.zeros(0), 64), 1 << 20)
INPUTS = torch.rand(4, 1, 6, 6, generator=torch.Generator().manual_seed(0))
OWN_SCORES = """
from harness.search.scores import Score

def depth(chain, initialisation, images):
    print("scoring")
    return len(chain.layers)

def broken(chain, initialisation, images):
    return chain.colour

unaveraged = Score(depth, lambda values: values.mean())
batch = Score(lambda chain, initialisation, images: len(images), samples=6)
"""


def test_synflow_equals_its_definition():
    weights = [w.abs().double().requires_grad_() for w in INITIALISATION.weights(CHAIN)]
    values = torch.ones(1, 1, 6, 6, dtype=torch.float64)
    for plan, weight in zip(CHAIN.layers, weights, strict=True):
        values = weigh(plan.synapse, values, weight)
    values.sum().backward()
    flow = sum(float((weight.detach() * weight.grad).sum()) for weight in weights)
    assert log_synflow(CHAIN, INITIALISATION, INPUTS) == pytest.approx(math.log(flow))


def test_pattern_diversity_equals_its_definition_and_falls_for_like_images():
    similarity = np.eye(4)
    for messages in forward(CHAIN, INITIALISATION.weights(CHAIN), INPUTS)[0][1:]:
        sends = (messages != 0).flatten(1).numpy()
        for i, j in np.ndindex(4, 4):
            one, other = sends[i].mean(), sends[j].mean()
            by_chance = one * (1 - other) + other * (1 - one)
            similarity[i, j] += sends.shape[1] - (sends[i] != sends[j]).sum() * 0.5 / by_chance
    score = pattern_diversity(CHAIN, INITIALISATION, INPUTS)
    assert score == pytest.approx(np.linalg.slogdet(similarity)[1])
    assert pattern_diversity(CHAIN, INITIALISATION, INPUTS[[0, 0, 0, 1]]) < score - 5


def test_users_add_their_own_scores(cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_scores.py").write_text(OWN_SCORES)
    search = ["search", *SMALL, "--score-only", "--budget", 4, "--json", "--score"]
    for candidate in cli(*search, "own_scores:depth").json["candidates"]:
        assert candidate["score"] == sum(map(bool, candidate["cells"])) - 3 + 2
    assert {c["score"] for c in cli(*search, "own_scores:batch").json["candidates"]} == {6}
    by_size = cli(*search, "Multiply_Adds").json["candidates"]
    assert all(c["score"] == c["multiply_adds"] for c in by_size)

    failed = cli(*search, "own_scores:broken")
    assert failed.status == 2 and "failed on a candidate: AttributeError" in failed.err
    assert "failed on a candidate" in cli(*search, "own_scores:unaveraged").err
    assert "failed to load" in cli(*search, "own_scores:missing").refusal
    assert "synflow" in cli(*search, "synfow").refusal


def test_the_best_of_a_random_k_is_the_mean_over_every_choice():
    accuracies = [0.3, 0.9, 0.5, 0.5, 0.7, 0.1]
    for k in (1, 3, 6):
        every = [max(chosen) for chosen in combinations(accuracies, k)]
        assert expected_best(accuracies, k) == pytest.approx(np.mean(every))


def test_the_interval_is_about_as_wide_as_theory_says():
    first, noise = np.random.default_rng(0).normal(size=(2, 100))
    found = correlation(list(zip(first, first + noise, strict=True)))
    assert found.value == pytest.approx(spearmanr(first, first + noise).statistic)
    fisher = np.tanh(np.arctanh(found.value) + np.array([-1.96, 1.96]) * math.sqrt(1.06 / 97))
    assert [found.low, found.high] == pytest.approx(fisher, abs=0.04)
    assert correlation([(1, n) for n in range(9)]) is None


def test_a_whole_study(cli, tmp_path, monkeypatch):
    study = ["study", *SMALL, "--networks", 5, "--repeats", 4, "--epochs", 1, "--top-k", 2]
    study += ["--images", 128, "--out", "tested"]
    done = cli(*study)
    assert all(text in done.out for text in (*SCORES, "ceiling", "A random 2", "before against"))
    root = tmp_path / "tested"
    result = StudyResult.model_validate_json((root / "study.json").read_text())

    accuracies = [network.validation_accuracy for network in result.networks]
    (by_size,) = (verdict for verdict in result.verdicts if verdict.score == "parameters")
    sizes = [network.parameters for network in result.networks]
    assert by_size.spearman.value == pytest.approx(spearmanr(sizes, accuracies).statistic)
    assert by_size.best_of_top_k == max(accuracies[at] for at in np.argsort(sizes)[-2:])
    again = [network.second_accuracy for network in result.networks]
    assert again[4] is None
    assert result.ceiling.value == pytest.approx(spearmanr(accuracies[:4], again[:4]).statistic)
    first, second = (read_net(root / home / "candidate-0.net") for home in ("first", "second"))
    assert first.metadata["spec"] == second.metadata["spec"] and first.sha256 != second.sha256
    assert first.metadata["training"]["training_images"] == 128

    assert cli(*study, "--json").json == result.as_json()
    assert "Rank by gmg" in (root / "study.svg").read_text()
    assert "tested-study.svg" in cli("plot", root).out

    written = (root / "second/candidate-0.net").stat().st_mtime_ns
    assert cli(*study, "--repeats", 5, "--json").json["repeated"] == 5
    assert (root / "second/candidate-0.net").stat().st_mtime_ns == written

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_scores.py").write_text(OWN_SCORES)
    monkeypatch.delattr("harness.training.job.train_graph")
    more = cli(*study, "--score", "own_scores:depth", "--top-k", 3, "--json").json
    assert {verdict["score"] for verdict in more["verdicts"]} == {*SCORES, "own_scores:depth"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--networks", 2], "--networks"),
        (["--networks", 6, "--repeats", 7], "--repeats"),
        (["--images", 5000], "--images"),
        (["--networks", 5, "--max-params", 10], "raise the limits"),
    ],
)
def test_a_study_that_cannot_be_run_is_refused(cli, tmp_path, options, cause):
    assert cause in cli("study", *SMALL, *options).refusal
    assert not (tmp_path / "searches").exists()
