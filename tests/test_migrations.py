"""The chain of migrations, and what a model of an earlier format can still do."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from sktransfer._runtime.migrations import migrate

from .models import outputs, target

STORED = Path(__file__).parent / "stored"
each_pickle = pytest.mark.parametrize(
    "path", sorted(STORED.glob("1/*.pkl")), ids=lambda path: path.stem
)


def table(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"size": rng.normal(size=200), "kind": rng.choice(["a", "b"], 200)}
    )
    return X, target(model, X["size"].to_numpy())


def test_data_takes_the_migrations_that_it_lacks_in_order():
    chain = [lambda d: {"x": d["x"] + 1}, lambda d: {"x": d["x"] * 10}]
    found = [
        migrate({"format_version": v, "x": 1}, chain, "it")["x"] for v in (1, 2, 3)
    ]
    assert found == [20, 10, 1]
    for version in (0, 4, None, "1"):
        with pytest.raises(ValueError, match="versions up to 3"):
            migrate({"format_version": version}, chain, "it")


@each_pickle
def test_an_old_model_prints_clones_refits_and_is_stored_again(path):
    model = pickle.loads(path.read_bytes())
    X, y = table(model)
    assert repr(clone(model)) == repr(model)
    assert model._repr_html_()
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), X), outputs(model, X))
    assert_array_equal(outputs(clone(model).fit(X, y), X), outputs(model.fit(X, y), X))


@pytest.mark.parametrize("name", ["BiradialRBFRegressor", "blend", "many_levels"])
def test_an_old_network_goes_on_with_a_warm_start(name):
    model = pickle.loads((STORED / "1" / f"{name}.pkl").read_bytes())
    (X, y), n_units = table(model), model.n_units_
    before = model.score(X[150:], -y[150:])
    model.set_params(warm_start=True, max_iter=40).fit(X[:150], -y[:150])
    assert model.score(X[150:], -y[150:]) > max(before, 0.5)
    assert model.n_units_ == n_units
