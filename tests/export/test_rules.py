"""Exported rule sets decide what the rule sets do."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

from sktransfer import RuleRegressor
from sktransfer.export import to_onnx
from sktransfer.rules import Interval, Levels
from tests.rules import sql_cases as cases
from tests.runtime.test_stored import ROWS, STORED

from .exported import assert_same, run

TABLE = cases.as_frame(cases.make_rows(cases.COLUMNS | cases.RICH_COLUMNS))
# The graph takes dates on their local clock, and amounts as numbers.
SERVED = TABLE.assign(
    iso=pd.to_datetime(TABLE["iso"], format="ISO8601"),
    clock=pd.to_timedelta(TABLE["clock"]),
    american=pd.to_datetime(TABLE["american"]),
    zoned=TABLE["zoned"].dt.tz_convert("Asia/Tokyo"),
    amount=pd.to_numeric(TABLE["amount"], errors="coerce"),
)
CONDITIONS = [
    replace(condition, missing=missing)
    for condition in [
        *cases.CONDITIONS,
        *cases.RICH_CONDITIONS[:2],  # The third has another zone than its column.
        Levels(cases.TEXT, ("a",), lookalikes=None),
    ]
    for missing in (False, True)
]


def test_each_condition_holds_for_the_same_rows():
    rules = cases.handmade(
        [(c,) for c in CONDITIONS], "sum", "squared_error", len(CONDITIONS)
    )
    # Each rule adds 1 to an output of its own.
    rules._content.values[:] = np.eye(len(CONDITIONS) + 1, len(CONDITIONS)).tolist()
    assert_array_equal(run(to_onnx(rules), SERVED)["prediction"], rules.holds(TABLE))


@pytest.mark.parametrize("n_rules", [0, 12])
@pytest.mark.parametrize("loss", ["log_loss", "squared_error", "poisson"])
@pytest.mark.parametrize("form", ["list", "sum"])
def test_lists_and_sums_give_the_same(form, loss, n_rules):
    picks = np.random.default_rng(0).integers(len(CONDITIONS), size=(n_rules, 2))
    rules = cases.handmade(
        [(CONDITIONS[a], CONDITIONS[b]) for a, b in picks], form, loss, 3
    )
    found = run(to_onnx(rules), SERVED)
    if loss == "log_loss":
        assert_array_equal(found["label"], rules.predict(TABLE))
        assert_allclose(found["probabilities"], rules.predict_proba(TABLE))
    else:
        assert_allclose(found["prediction"], rules.predict(TABLE), atol=1e-12)


def test_the_inputs_are_the_tested_columns():
    rules = cases.handmade([(Levels("gene", ("AA",)), Interval("single", 0.1))])
    assert [given.name for given in to_onnx(rules).graph.input] == ["single", "gene"]


def test_rules_stored_by_format_1():
    assert_same(pickle.loads((STORED / "RuleClassifier.pkl").read_bytes()), ROWS)


def test_an_estimator_of_an_array():
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = RuleRegressor(DecisionTreeRegressor(max_depth=3), max_conditions=3)
    model.fit(X, X[:, 1] + (X[:, 2] > 0))
    assert model.rules_.n_conditions > 1
    assert_same(model, X)
