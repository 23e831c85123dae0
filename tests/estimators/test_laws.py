"""On tables drawn from known laws, the default is no worse than a plain model."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from sktransfer import BiradialRBFRegressor, TAMLPRegressor

LAWS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "laws.py"))


def test_the_regret_is_small():
    laws = [LAWS["draw_law"](seed, most_rows=600) for seed in range(500, 510)]
    regrets = np.sort([LAWS["regret"](law, LAWS["peer_losses"](law)) for law in laws])
    assert regrets.mean() < 0.01
    # On a hundred rows, the best of four peers is now and then ahead by luck.
    assert regrets[-2] < 0.05
    assert regrets[-1] < 0.08


@pytest.mark.parametrize("kind", [BiradialRBFRegressor, TAMLPRegressor])
def test_heavy_tailed_noise_is_not_learned(kind):
    rng = np.random.default_rng(0)
    X, y = rng.lognormal(size=(4000, 6)), rng.standard_t(4, 4000)
    assert kind(random_state=0).fit(X[:200], y[:200]).score(X[200:], y[200:]) > -0.03
