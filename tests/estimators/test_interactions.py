"""Columns that `interaction_cst` keeps apart have mixed differences of exactly 0."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier

import sktransfer as st

REGRESSOR = st.BiradialRBFRegressor(effort="quick", random_state=0)


def table(n_rows=1200, seed=0):
    """Return columns of every kind, and a target in which they all act together."""
    rng = np.random.default_rng(seed)
    a, b, shop, day, word, colour = (
        *rng.normal(size=(2, n_rows)),
        *(rng.integers(size, size=n_rows) for size in (60, 700, 2, 3)),
    )
    filler = rng.choice([f"word{k}" for k in range(200)], (n_rows, 4))
    X = pd.DataFrame(
        {
            "a": np.where(rng.random(n_rows) < 0.1, np.nan, a),
            "b": a + b,
            "shop": [f"shop {k}" for k in shop],
            "day": pd.Timestamp("2020") + pd.to_timedelta(day, "D"),
            "note": [
                " ".join([*f, ["dull", "shiny"][w]])
                for f, w in zip(filler, word, strict=True)
            ],
            "colour": np.array(["red", "green", "blue"])[colour],
        }
    )
    parts = np.array([a, b, np.sin(shop), day / 200 - 2, 2 * word - 1, colour - 1])
    total = parts.sum(axis=0)
    return X, total + total**2 / 3 + a * b * parts[5] + 0.1 * rng.normal(size=n_rows)


def mixed_difference(model, X, columns):
    """Return the largest alternating sum over swaps of some columns with other rows'."""
    first, second = X[:50].reset_index(drop=True), X[50:100].reset_index(drop=True)
    raw = model.decision_function if is_classifier(model) else model.predict
    total = 0
    for swaps in product([0, 1], repeat=len(columns)):
        swapped = {c: second[c] for c, swap in zip(columns, swaps, strict=True) if swap}
        total += (-1) ** sum(swaps) * raw(first.assign(**swapped))
    return abs(total).max()


def acting_together(model, order=2):
    X = table(100, seed=1)[0]
    X.loc[::7, "shop"] = "a new shop"
    return {c for c in combinations(X, order) if mixed_difference(model, X, c) > 1e-9}


@pytest.mark.parametrize(
    "way", ["fit", "warm_start", "partial_fit", "fit, partial_fit"]
)
def test_the_model_stays_additive_and_monotone_however_it_is_trained(way):
    X, y = table()
    model = clone(REGRESSOR).set_params(
        interaction_cst="no_interactions", monotonic_cst={"b": 1}, warm_start=True
    )
    for step in {"warm_start": "fit, fit"}.get(way, way).split(", "):
        getattr(model, step)(X, y)
    assert not acting_together(model)
    rows = X.iloc[[0] * 50].assign(b=np.linspace(-9, 9, 50))
    assert (
        np.diff(model.predict(rows)).min() > -1e-12 < np.ptp(model.predict(rows)) - 0.1
    )


def test_several_classes_have_additive_logits():
    X, y = table()
    model = st.BiradialRBFClassifier(
        effort="quick", interaction_cst="no_interactions", random_state=0
    )
    assert not acting_together(model.fit(X, np.digitize(y, [0, 3])))


@pytest.mark.parametrize("monotonic", [None, {"b": 1}])
def test_pairs_act_together_and_no_three_columns_do(monotonic):
    X, y = table()
    model = clone(REGRESSOR).set_params(
        interaction_cst="pairwise", monotonic_cst=monotonic
    )
    model.fit(X, y).partial_fit(X, y)
    assert len(acting_together(model)) > 10
    assert not acting_together(model, 3)


def test_only_the_columns_of_one_set_act_together():
    X, y = table()
    model = clone(REGRESSOR).set_params(
        interaction_cst=[{"a", "shop"}, [0, 1], {"day"}]
    )
    expected = {("a", "shop"), ("a", "b"), ("note", "colour")}
    assert acting_together(model.fit(X, y)) == expected
    assert not acting_together(model, 3)


def test_a_sparse_matrix_gives_a_sum_over_its_columns_or_is_refused():
    rng, n_columns = np.random.default_rng(0), 12
    X = sparse.random_array((800, n_columns - 3), density=3 / n_columns, rng=rng)
    X = sparse.hstack([rng.random((800, 3)) < 0.5, X], "csr")
    y = np.square(X.sum(axis=1)) - 20
    model = clone(REGRESSOR).set_params(interaction_cst="no_interactions").fit(X, y)
    left = X[:50].multiply(np.arange(n_columns) % 2).tocsr()
    whole, odd, even, none = map(model.predict, (X[:50], left, X[:50] - left, 0 * left))
    assert abs(whole - odd - even + none).max() < 1e-9 < whole.std() - 1
    with pytest.raises(ValueError, match="interaction_cst cannot hold in a sparse X"):
        model.fit(sparse.hstack([X] * 300), y)


@pytest.mark.parametrize(
    "options",
    [
        {"interaction_cst": "none"},
        {"interaction_cst": [0, 1]},
        {"interaction_cst": [{0, 2}]},
        {"interaction_cst": "no_interactions", "transfer": "gaussian"},
    ],
)
def test_a_bad_constraint_is_refused(options):
    with pytest.raises(ValueError, match="interaction_cst"):
        st.BiradialRBFRegressor(**options).fit(np.eye(9)[:, 3:5].cumsum(0), range(9))
