"""A user's own transfer function, and the catalogue."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV

import sktransfer as st
from sktransfer.transfer import (
    Multiquadric,
    Transfer,
    available_transfers,
    check_transfer,
    get_transfer,
)


class Wave(Transfer):
    """cos(W.x + theta)."""

    def __init__(self, frequency=1.0):
        self.frequency = frequency

    def n_params(self, n_features):
        return n_features + 1

    def initialize(self, centers, X, coverage, rng):
        normals = rng.normal(0, self.frequency, centers.shape)
        return np.column_stack([normals, -(normals * centers).sum(axis=1)])

    def forward(self, params, X):
        rows = np.column_stack([X, np.ones(len(X))])
        phases = rows @ params.T
        return np.cos(phases), lambda weights: -(weights * np.sin(phases)).T @ rows


class WrongSign(Wave):
    def forward(self, params, X):
        outputs, vjp = super().forward(params, X)
        return outputs, lambda weights: -vjp(weights)


class Normalized(Wave):
    def forward(self, params, X):
        outputs, vjp = super().forward(params, X)
        return outputs - outputs.mean(axis=0), vjp


class WrongCount(Wave):
    def n_params(self, n_features):
        return n_features


def test_a_plain_numpy_transfer_works_in_a_parallel_search():
    check_transfer(Wave())
    X, y = make_moons(300, noise=0.1, random_state=0)
    X[0, 0] = np.nan
    model = st.BiradialRBFClassifier(
        Wave(), n_units=70, linear_term=False, random_state=0
    )
    search = GridSearchCV(model, {"transfer__frequency": [1, 2]}, cv=2, n_jobs=2).fit(
        X, y
    )
    assert pickle.loads(pickle.dumps(search.best_estimator_)).score(X, y) > 0.97
    assert st.IncNetClassifier(Wave(), random_state=0).fit(X, y).score(X, y) > 0.97
    assert len(available_transfers()) == 36


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (WrongSign, "finite differences"),
        (Normalized, "row alone"),
        (WrongCount, "shape"),
    ],
)
def test_check_transfer_finds_a_fault(broken, message):
    with pytest.raises(AssertionError, match=message):
        check_transfer(broken())


def test_each_estimator_lists_its_transfers():
    def left_out(estimator):
        return set(available_transfers()) - set(available_transfers(estimator))

    assert not left_out(st.BiradialRBFRegressor())
    assert left_out(st.IncNetClassifier) == {"step", "multistep"}
    assert len(available_transfers(st.TAMLPRegressor)) == 10
    densities = ["biradial", "ellipsoidal_gaussian", "quadratic_product"]
    assert available_transfers(st.FSMClassifier) == densities
    with pytest.raises(ValueError, match=", ".join(densities)):
        st.FSMClassifier("gaussian").fit([[0], [1]], [0, 1])


def test_a_misspelt_name_and_a_bad_option_are_explained():
    with pytest.raises(ValueError, match="Did you mean 'gaussian'"):
        get_transfer("Gausian")
    with pytest.raises(ValueError, match="exponent"):
        get_transfer(Multiquadric(exponent=2))
