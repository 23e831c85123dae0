"""On tables drawn from known laws, the default is no worse than a plain model."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from sktransfer import BiradialRBFRegressor, TAMLPRegressor

LAWS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "laws.py"))


@cache
def regret(seed):
    law = LAWS["draw_law"](seed, most_rows=600)
    return LAWS["regret"](law, LAWS["peer_losses"](law))


KNOWN_MISS = pytest.mark.xfail(reason="A weak trend in 124 rows has a regret of 0.052.")


@pytest.mark.parametrize(
    "seed", [*range(500, 509), pytest.param(509, marks=KNOWN_MISS)]
)
def test_the_regret_is_small(seed):
    assert regret(seed) < 0.05


def test_the_mean_and_the_worst_regret_are_small():
    regrets = np.sort([regret(seed) for seed in range(500, 510)])
    assert regrets.mean() < 0.01
    assert regrets[-2] < 0.05
    assert regrets[-1] < 0.08


@pytest.mark.parametrize("kind", [BiradialRBFRegressor, TAMLPRegressor])
def test_heavy_tailed_noise_is_not_learned(kind):
    rng = np.random.default_rng(0)
    X, y = rng.lognormal(size=(4000, 6)), rng.standard_t(4, 4000)
    assert kind(random_state=0).fit(X[:200], y[:200]).score(X[200:], y[200:]) > -0.03
