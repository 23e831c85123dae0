"""A 0/1 matrix as the target, as in MLPClassifier."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone

import sktransfer as st

QUICK = st.BiradialRBFClassifier(effort="quick", random_state=0)


def problem(n_labels=3, n_rows=900):
    """Return features, labels, and the labels' true probabilities."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    truth = expit(3 * np.c_[X[:, 0], abs(X[:, 1]) - 1, X[:, 0] - 1.5])[:, :n_labels]
    return X, 1 * (rng.random(truth.shape) < truth), truth


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize(
    "model", [QUICK, st.TAMLPClassifier(n_units=8, random_state=0)], indirect=True
)
def test_each_label_gets_its_own_probability(model, n_labels):
    X, y, truth = problem(n_labels)
    model = pickle.loads(pickle.dumps(model.fit(X, y)))
    found = model.predict_proba(X)
    assert abs(found - truth).mean() < 0.06
    assert_allclose(found.mean(axis=0), y.mean(axis=0), atol=1e-4)
    assert_allclose(found, expit(model.decision_function(X)))
    assert_array_equal(model.predict(X), found > 0.5)
    assert_array_equal(model.classes_, range(n_labels))


def test_sparse_labels_and_frames_of_booleans_give_the_same_model():
    X, y, _ = problem(n_rows=100)
    frame = pd.DataFrame(y == 1)
    forms = y, y.tolist(), sparse.csr_array(y), frame, frame.astype("boolean")
    first, *others = (clone(QUICK).fit(X, form).predict_proba(X) for form in forms)
    for found in others:
        assert_array_equal(found, first)


@pytest.mark.parametrize("classes", [[0, 1, 2], None])
def test_a_stream_learns_the_labels(classes):
    X, y, truth = problem()
    model = clone(QUICK)
    for _ in range(20):
        model.partial_fit(X, y, classes=classes)
    assert abs(model.predict_proba(X) - truth).mean() < 0.06
    with pytest.raises(ValueError, match="2 outputs, but the model has 3"):
        model.partial_fit(X, y[:, :2])
    with pytest.raises(ValueError, match="1 outputs, but the model has 3"):
        model.partial_fit(X, y[:, 0])


def test_a_label_that_never_varies_is_predicted_so_and_spoils_no_other():
    X, y, truth = problem()
    model = clone(QUICK).fit(X, np.c_[y, np.zeros(900), np.ones(900)])
    found = model.predict_proba(X)
    assert abs(found[:, :3] - truth).mean() < 0.06
    assert abs(found[:, 3:] - [0, 1]).max() < 0.01


def test_labels_take_offsets_validation_rows_and_constraints():
    X, y, truth = problem()
    model = clone(QUICK).set_params(monotonic_cst=[1, 0, 0], warm_start=True)
    offset = np.outer(X[:, 2], [1, 2, -1])
    held = {"X_val": X[700:], "y_val": y[700:], "offset_val": offset[700:]}
    for _ in range(2):
        model.fit(X[:700], y[:700], offset=offset[:700], **held)
    assert abs(model.predict_proba(X, offset=offset) - truth).mean() < 0.09
    assert (
        model.predict_proba(X + np.array([1, 0, 0])) >= model.predict_proba(X)
    ).all()


def test_several_columns_of_other_labels_are_refused():
    X, y, _ = problem(n_rows=20)
    with pytest.raises(ValueError, match="MultiOutputClassifier"):
        clone(QUICK).fit(X, 2 * y)
