"""Models stored by format version 1 open, and predict what they did then.

The files are never rewritten. A new format version adds a folder beside them.
"""

import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal

import sktransfer
from sktransfer.rules import RuleSet
from tests.estimators.quick import each, frame_problem, outputs

STORED = Path(__file__).parents[1] / "stored" / "1"
EXPECTED = json.loads((STORED / "predictions.json").read_text())
ROWS = pd.DataFrame({"size": [-1.0, 0.5, np.nan], "kind": ["a", None, "new"]})


@pytest.mark.parametrize("name", sorted({*sktransfer.__all__} - {"RuleRegressor"}))
def test_a_stored_estimator(name):
    model = pickle.loads((STORED / f"{name}.pkl").read_bytes())
    assert_allclose(outputs(model, ROWS), EXPECTED[name], rtol=1e-9)
    if hasattr(model, "partial_fit"):
        assert np.isfinite(outputs(model.partial_fit(ROWS, [0, 1, 1]), ROWS)).all()


@pytest.mark.parametrize("name", ["blend", "many_levels"])
def test_a_stored_regressor_with_further_parts(name):
    model = pickle.loads((STORED / f"{name}.pkl").read_bytes())
    assert_allclose(
        model.predict(ROWS),
        json.loads((STORED / f"{name}.json").read_text()),
        rtol=1e-9,
    )
    assert np.isfinite(model.partial_fit(ROWS, [0, 1, 1]).predict(ROWS)).all()


def test_a_stored_rule_set():
    rules = RuleSet.from_json((STORED / "rules.json").read_text())
    assert_allclose(rules.predict_proba(ROWS), EXPECTED["RuleClassifier"])


@each()
def test_joblib_and_skops_round_trips_predict_and_learn_alike(model, tmp_path):
    X, y = frame_problem(model)
    joblib.dump(model.fit(X, y), tmp_path / "model")
    stored = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=stored)
    assert all(name.startswith("sktransfer.") and "._" not in name for name in trusted)
    copies = [
        joblib.load(tmp_path / "model", mmap_mode="r"),
        skops.io.loads(stored, trusted),
    ]
    if hasattr(model, "partial_fit"):
        for learner in (model, *copies):
            learner.partial_fit(X[:20], y[:20])
    for copy in copies:
        assert_array_equal(outputs(copy, X), outputs(model, X))
