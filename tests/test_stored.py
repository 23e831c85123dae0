"""Models stored by format version 1 open, and predict what they did then.

The files are never rewritten. A new format version adds a folder beside them.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sktransfer
from sktransfer.rules import RuleSet

from .models import outputs

STORED = Path(__file__).parent / "stored" / "1"
EXPECTED = json.loads((STORED / "predictions.json").read_text())
ROWS = pd.DataFrame({"size": [-1.0, 0.5, np.nan], "kind": ["a", None, "new"]})


@pytest.mark.parametrize("name", sktransfer.__all__)
def test_a_stored_estimator(name):
    model = pickle.loads((STORED / f"{name}.pkl").read_bytes())
    assert_allclose(outputs(model, ROWS), EXPECTED[name], rtol=1e-9)
    if hasattr(model, "partial_fit"):
        assert np.isfinite(outputs(model.partial_fit(ROWS, [0, 1, 1]), ROWS)).all()


def test_a_stored_rule_set():
    rules = RuleSet.from_json((STORED / "rules.json").read_text())
    assert_allclose(rules.predict_proba(ROWS), EXPECTED["RuleClassifier"])
