"""Ranks of candidates, and how well a score ranks trained networks."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from harness.search.results import Candidate, Correlation, ScoreQuality

RESAMPLES = 2000
FEWEST_PAIRS = 4
# With fewer, many resamples have no partial correlation, and the rest give too narrow an interval.
FEWEST_AT_EQUAL_ENERGY = 10
Rows = Sequence[Sequence[float]]


def with_ranked_parts(candidates: Sequence[Candidate]) -> list[Candidate]:
    """A score of several parts is the sum of the logarithms of their ranks, as shares of all.

    A low rank in any one part so weighs heavily (Lee and Ham 2024).
    """
    parts = {each.index: each.score_parts for each in candidates if each.score_parts}
    if not parts:
        return list(candidates)
    shares = stats.rankdata(list(parts.values()), axis=0) / len(parts)
    scores = dict(zip(parts, np.log(shares).sum(1).tolist(), strict=True))
    return [each.model_copy(update={"score": scores.get(each.index)}) for each in candidates]


def _spearman(*columns: NDArray[np.float64], axis: int = -1) -> Any:
    """Of the first two, with a third held equal."""
    one, other, *held = (stats.zscore(stats.rankdata(c, axis=axis), axis=axis) for c in columns)
    for third in held:
        left = (ranks - third * (ranks * third).mean(axis, keepdims=True) for ranks in (one, other))
        one, other = (stats.zscore(ranks.round(9), axis=axis) for ranks in left)
    return (one * other).mean(axis).clip(-1, 1)


def correlation(rows: Rows) -> Correlation | None:
    """Spearman's, with a 95% percentile bootstrap over the rows. None if they give no ranks."""
    if len(rows) < FEWEST_PAIRS:
        return None
    columns = tuple(np.array(rows).T)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A constant resample has no correlation, and is left out.
        if math.isnan(value := _spearman(*columns)):
            return None
        resampled = stats.bootstrap(
            columns,
            _spearman,
            n_resamples=RESAMPLES,
            paired=True,
            method="percentile",
            # NumPy's legacy stream is frozen, so the interval is the same in every release.
            random_state=np.random.RandomState(0),
        )
    low, high = np.nanpercentile(resampled.bootstrap_distribution, [2.5, 97.5]).tolist()
    return Correlation(value=value, low=low, high=high)


def expected_best(accuracies: Sequence[float], k: int) -> float:
    """The mean, over every way to choose k, of the best among them."""
    k = min(k, len(accuracies))
    ways = math.comb(len(accuracies), k)
    ranked = enumerate(sorted(accuracies))
    return math.fsum(accuracy * (math.comb(worse, k - 1) / ways) for worse, accuracy in ranked)


def score_quality(score: str, rows: Rows, k: int) -> ScoreQuality:
    """Each row has a network's score, its accuracy and, on a chip, its energy."""
    top = sorted(rows, key=lambda row: -row[0])[:k]
    costed = [row for row in rows if len(row) == 3]
    return ScoreQuality(
        score=score,
        networks=len(rows),
        spearman=correlation([row[:2] for row in rows]),
        at_equal_energy=correlation(costed) if len(costed) >= FEWEST_AT_EQUAL_ENERGY else None,
        best_of_top_k=max((row[1] for row in top), default=None),
    )
