"""The chain of migrations, and what a model of an earlier format can still do."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import sktransfer
from sktransfer._runtime.migrations import migrate, networks_2
from sktransfer.rules import RuleSet
from sktransfer.transfer import NormalizedGaussian
from tests.estimators.quick import outputs, target

STORED = Path(__file__).parents[1] / "stored"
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


def test_models_of_format_2_predict_what_they_did():
    rows = pd.DataFrame(
        {
            "size": [-1.0, 0.5, np.nan],
            "kind": ["a", None, "new"],
            "town": ["t1", "t30", "far"],
            "day": ["2020-02-01", None, "2021-01-01"],
            "note": ["late paid", "red", None],
        }
    )
    expected = json.loads((STORED / "2" / "predictions.json").read_text())
    for name in sktransfer.__all__:
        model = pickle.loads((STORED / "2" / f"{name}.pkl").read_bytes())
        assert_allclose(outputs(model, rows), expected[name], rtol=1e-6)
    rules = RuleSet.from_json((STORED / "2" / "rules.json").read_text())
    assert_allclose(rules.predict(rows), expected["RuleRegressor"])


DEFAULTS = STORED / "2" / "defaults"
OUTPUTS = json.loads((DEFAULTS / "outputs.json").read_text())


@pytest.mark.parametrize(
    ("name", "call"), [(name, call) for name in OUTPUTS for call in OUTPUTS[name]]
)
def test_what_the_defaults_of_format_2_made_gives_what_it_did(name, call):
    """The rows have dates past the end, text, unseen levels, and far and missing cells."""
    model = pickle.loads((DEFAULTS / f"{name}.pkl").read_bytes())
    rows = pd.read_csv(DEFAULTS / "rows.csv")[model.feature_names_in_]
    expected = np.array(OUTPUTS[name][call])
    # Contributions are computed in single precision.
    share = 1e-3 if call == "predict_contributions" else 1e-7
    for copy in (model, pickle.loads(pickle.dumps(model))):
        found = getattr(copy, call)(rows)
        assert_allclose(found, expected, atol=share * np.ptp(expected))


@pytest.mark.parametrize(
    ("name", "call"), [("rules", "predict_proba"), ("rule_sum", "predict")]
)
def test_rules_of_format_2_on_dates_and_words_give_what_they_did(name, call):
    rules = RuleSet.from_json((DEFAULTS / f"{name}.json").read_text())
    found = getattr(rules, call)(pd.read_csv(DEFAULTS / "rows.csv"))
    assert_allclose(found, OUTPUTS[name][call])


def test_format_2_kept_a_normalized_gaussians_constant_input_in_a_wrapper():
    wrapper = {"sktransfer_record": "constant_input", "transfer": NormalizedGaussian()}
    units = networks_2.RECORDS["constant_input"](wrapper)
    params, X = np.random.default_rng(0).normal(size=(2, 4, 6))
    expected = NormalizedGaussian().forward(params, np.c_[X[:, :2], np.ones(4)])[0]
    assert_allclose(units.forward(params, X[:, :2])[0], expected)
