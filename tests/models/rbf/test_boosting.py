"""Boosted boxes against scikit-learn's trees and against their own definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeRegressor

from sktransfer._models.constraints import Constraints
from sktransfer._models.rbf.boosted import BoostedBoxes, added
from sktransfer._models.rbf.boosting import Boosting
from sktransfer._runtime.progress import quiet
from sktransfer._runtime.threads import Workers
from sktransfer._training.losses import LogLoss, SquaredError
from sktransfer._training.objective import Data, Trainee
from sktransfer._training.plan import Recipe


def boost(X, y, n_trees, units, rate=1.0, loss=None):
    data = Data(X.astype(np.float32), y, np.ones(len(y)), loss or SquaredError())
    recipe = Recipe(1, 0, 0, units, *X.shape, n_trees, rate)
    trainee = Trainee.start(
        BoostedBoxes.empty(data.baseline), data, np.random.default_rng(0)
    )
    trainee.stage = 1
    Boosting(data, Constraints.free(X.shape[1]), recipe).stage(
        [trainee], n_trees, Workers(1), quiet
    )
    return trainee.model


def test_a_whole_step_of_one_tree_is_scikit_learns_tree():
    rng = np.random.default_rng(0)
    X = rng.integers(20, size=(6000, 3)).astype(float)
    y = 2.0 * (X[:, :1] > 12) + (X[:, :1] > 4) * (1 + (X[:, 1:2] > 9))
    expected = DecisionTreeRegressor(max_leaf_nodes=5).fit(X, y).predict(X)
    assert_allclose(
        boost(X, y.astype(np.float32), 1, 5).predict(X)[:, 0], expected, atol=0.02
    )


@given(st.integers(0, 99), st.sampled_from([2, 3, 6]))
def test_the_output_is_a_sum_over_boxes_that_each_hold_three_rows(seed, n_classes):
    rng = np.random.default_rng(seed)
    X = np.where(rng.random((120, 3)) < 0.1, np.nan, rng.normal(size=(120, 3)))
    model = boost(X, rng.integers(n_classes, size=120), 4, 12, 0.3, LogLoss(n_classes))
    inside = model.unit_outputs(X)
    assert (inside.sum(axis=1) == 4).all()
    assert inside.sum(axis=0).min() >= 3
    assert_allclose(model.predict(X), inside @ model.params[model.units] + model.bias)
    assert_allclose(added([model, model]).predict(X), 2 * model.predict(X))


@pytest.mark.parametrize("side", [-1, 1])
def test_missing_cells_go_with_the_side_that_they_are_like(side):
    x = np.r_[np.linspace(-1, 1, 200), [np.nan] * 50][:, None]
    y = np.nan_to_num(np.sign(x), nan=side).astype(np.float32)
    assert_allclose(boost(x, y, 1, 2).predict(x), y, atol=0.1)
