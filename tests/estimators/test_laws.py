"""On tables drawn from known laws, the default is no worse than a plain model."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from sktransfer import BiradialRBFRegressor, TAMLPRegressor

LAWS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "laws.py"))


@pytest.mark.parametrize("seed", range(500, 510))
def test_the_regret_is_small(seed):
    law = LAWS["draw_law"](seed, most_rows=600)
    assert LAWS["regret"](law, LAWS["peer_losses"](law)) < 0.05


@pytest.mark.parametrize("kind", [BiradialRBFRegressor, TAMLPRegressor])
def test_heavy_tailed_noise_is_not_learned(kind):
    rng = np.random.default_rng(0)
    X, y = rng.lognormal(size=(4000, 6)), rng.standard_t(4, 4000)
    assert kind(random_state=0).fit(X[:200], y[:200]).score(X[200:], y[200:]) > -0.03
