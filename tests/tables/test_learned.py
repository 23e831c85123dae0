"""Features that are learned from the target: text, sparse scores, counts and means."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

from sktransfer import BiradialRBFClassifier, BiradialRBFRegressor
from sktransfer._tables.cross_fitting import CrossFit
from sktransfer._tables.sample import Sample
from sktransfer._tables.scaling import standardize
from sktransfer._tables.scores import _SOLVER, Design, ridge

WORDS = np.array(
    [
        "".join(w)
        for w in np.random.default_rng(0).choice(list("abcdefghijklmnop"), (300, 6))
    ]
)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def quick(**options):
    return BiradialRBFRegressor(n_units=16, solver="adam", random_state=0, **options)


def encoded(X, y, weights=None, model=None, **structure):
    """Return the model, and each row's features in training, in the order of the rows."""
    reset, model = model is None, model or quick()
    data = model._prepare(X, y, weights, reset=reset, **structure)[0]
    return model, data.X[data.sample.rows.argsort()]


def new_rows_score(X, y, **options):
    cut = 3 * len(y) // 4
    return quick(**options).fit(X[:cut], y[:cut]).score(X[cut:], y[cut:])


def shops(rng, n_rows=1500):
    """Return a table for every learned feature, and a target that needs them all."""
    shop, brand, code = rng.zipf(1.3, n_rows) % 80, *rng.integers(12, size=(2, n_rows))
    words, effects = rng.integers(60, size=(n_rows, 3)), rng.normal(size=(80, 12))
    X = pd.DataFrame(
        {
            "shop": [f"s{k}" for k in shop],
            "brand": WORDS[brand],
            "code": 12 * code + brand % 4,
            "note": list(map(" ".join, WORDS[words])),
        }
    )
    y = (
        effects[shop, 0]
        + effects[shop, brand]
        + effects.flat[X["code"]]
        + effects[words, 1].sum(1)
    )
    return X, y


def test_means_are_shrunk_means_of_the_folds_in_view(rng):
    codes, y, weights = rng.integers(-1, 3, 200), rng.normal(size=200), rng.random(200)
    for times in [None, np.arange(200)]:
        fit = CrossFit.of(Sample(np.arange(200), weights, np.arange(200), times), y)
        sums, counts = (fit.fold_sums(codes, 3, v) for v in (y, 1.0))
        for view, level in np.ndindex(11, 3):
            seen = range(view)
            if times is None and view < 10:
                seen = [(view - back) % 10 for back in range(1, 7)]
            used = (codes == level) & np.isin(fit.folds, seen)
            assert_allclose((fit.visible @ sums)[view, level], weights[used] @ y[used])
            assert_allclose((fit.visible @ counts)[view, level], weights[used].sum())


@pytest.mark.parametrize("sign", [1, -1])
def test_a_columns_origin_is_no_rows_value(sign, rng):
    values = sign * np.array([rng.normal(size=301), rng.lognormal(0, 3, 301)])
    origins = standardize(values, warp=True, straighten=True)[0]
    assert not np.isin(origins, values).any()
    assert abs(origins[0] - np.median(values[0])) < 0.05


def test_ridge_is_scikit_learns(rng):
    X = sparse.random_array((40, 6), density=0.4, rng=rng).toarray()
    y, counts, scales = rng.normal(size=(40, 1)), rng.random((40, 1)), rng.random(6)
    design = Design(X, np.mean(X**2, axis=0), scales)
    model = Ridge(0.7 * np.sum((X * scales) ** 2) / 40)
    expected = scales * model.fit(X * scales, y[:, 0], counts[:, 0]).coef_
    assert_allclose(ridge(design, counts * y, counts, 0.7, rtol=1e-12)[:, 0], expected)
    error = ridge(design, counts * y, counts, 0.7, **_SOLVER)[:, 0] - expected
    assert np.linalg.norm(error) < 0.02 * np.linalg.norm(expected)


def test_a_training_row_does_not_see_its_own_target(rng):
    X, y = shops(rng)
    model, trained_on = encoded(X, y)
    assert model._describe_columns()[3] == "text"
    notes = model._encoder.columns == 3
    served = model._encoder.transform(model._read(X))
    own, unseen = (np.corrcoef(v[:, notes].T, y)[0, 1] for v in (served, trained_on))
    assert own > unseen + 0.01


@pytest.mark.parametrize("structure", ["groups", "times"])
def test_levels_tell_nothing_of_their_own_group_or_period(structure, rng):
    visit = np.arange(1000) // 10
    X = pd.DataFrame(
        {
            "visit": [f"v{k}" for k in visit],
            "note": list(map(" ".join, WORDS[visit[:, None] + [0, 100]])),
        }
    )
    X["note"] += rng.choice([" a", " b"], 1000)
    X["x"], y = rng.normal(size=1000), rng.normal(size=100)[visit]

    def best_link(**given):
        features = np.nan_to_num(encoded(X, y, **given)[1])
        return abs(np.corrcoef(features.T, y)[-1, :-1]).max()

    assert best_link() > 0.8
    assert best_link(**{structure: visit}) < 0.35


@settings(max_examples=4)
@given(st.integers(0, 99), st.integers(2, 20))
def test_copies_and_weightless_rows_change_no_level_and_no_word(seed, n_copies):
    rng = np.random.default_rng(seed)
    X, y = shops(rng, 400)
    X["id"], X["x"] = [f"r{k}" for k in range(400)], rng.normal(size=400)
    model, expected = encoded(X[:300], y[:300])
    rows = np.arange(300).repeat(n_copies)
    for other, found in [
        encoded(X.iloc[rows], y[rows]),
        encoded(X, y, n_copies * (np.arange(400) < 300)),
    ]:
        assert other._schema.levels == model._schema.levels
        assert_allclose(found, expected, atol=1e-3)
    assert "row IDs" in model._describe_columns()[4]


def test_one_word_in_free_text_is_found(rng):
    y = rng.integers(2, size=1200)
    notes = [" ".join([*rng.choice(WORDS, 8), "Refund!" * k]) for k in y]
    assert new_rows_score(pd.DataFrame({"note": notes}), y.astype(float)) > 0.9


def test_a_new_title_is_predicted_from_its_words(rng):
    rank, role = rng.integers(6, size=(2, 1200))
    X = pd.DataFrame(
        {
            "title": [
                f"{WORDS[a]} {WORDS[b + 9]}" for a, b in zip(rank, role, strict=True)
            ]
        }
    )
    y, new = rank + 2.0 * role + rng.normal(0, 0.3, 1200), (rank + 2 * role) % 6 == 0
    model = quick().fit(X[~new], y[~new])
    assert model.score(X[new], y[new]) > 0.7
    assert model.score(X[new].map(lambda title: title + "s"), y[new]) > 0.5
    model.set_params(categorical_features=["title"]).fit(X[~new], y[~new])
    assert np.ptp(model.predict(X[new])) < 1e-12


def test_how_often_a_level_occurs_is_a_feature(rng):
    sizes = rng.choice([1, 2, 12], 500)
    card = rng.permutation(np.arange(500).repeat(sizes))
    X = pd.DataFrame(
        {
            "card": [f"c{k}" for k in card],
            "x": rng.choice([-1, 1], len(card)) * rng.uniform(0.9, 1.1, len(card)),
        }
    )
    assert new_rows_score(X, np.where(sizes[card] > 2, X["x"], -X["x"])) > 0.7


def test_pairs_of_levels_are_learned(rng):
    first, second = rng.integers(25, size=(2, 8000))
    X = pd.DataFrame({"a": WORDS[first], "b": WORDS[second]})
    y = rng.normal(size=(25, 25))[first, second] + rng.normal(0, 0.1, 8000)
    assert new_rows_score(X, y, max_iter=10) > 0.85


def test_a_jagged_number_is_learned_beside_a_smooth_one(rng):
    X = rng.integers(200, size=(4000, 2)) / 10
    y = rng.normal(size=200)[(10 * X[:, 0]).round().astype(int)] + np.sin(X[:, 1] / 3)
    model = BiradialRBFRegressor(random_state=0).fit(X[:3000], y[:3000])
    assert model.score(X[3000:].astype("f4"), y[3000:]) > 0.9


def test_many_categories_of_many_levels_take_few_features(rng):
    codes = rng.integers(300, size=(3000, 8))
    y = rng.normal(size=300)[codes[:, :2]].sum(axis=1)
    assert encoded(pd.DataFrame(codes).astype("category"), y)[1].shape[1] <= 12


def test_a_wide_sparse_matrix_is_learned_in_little_memory(rng):
    n_rows, n_columns = 4000, 200_000
    town, noise = rng.integers(400, size=n_rows), rng.integers(400, n_columns, n_rows)
    places = np.tile(np.arange(n_rows), 2), np.r_[town, noise]
    X = sparse.csr_array((np.ones(2 * n_rows), places), (n_rows, n_columns))
    y = rng.normal(size=400)[town]
    model = quick().fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.85
    assert model.feature_importances_[:400].sum() > 0.7
    copy = pickle.loads(pickle.dumps(model))
    assert_allclose(copy.predict(X[:2].toarray()), model.predict(X)[:2])
    tracemalloc.start()
    encoded(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_rows * n_columns / 10


def test_a_constrained_column_has_one_feature_that_rises_with_it(rng):
    X, y = shops(rng)
    X["day"] = pd.Timestamp("2020") + pd.to_timedelta(
        rng.integers(500, size=len(y)), "D"
    )
    X["brand"] = pd.Categorical(X["brand"], ordered=True)
    model = quick()
    model._rising_columns = lambda: np.array([1, 2, 4])
    model._prepare(X, y, None, reset=True)
    encoder = model._encoder
    assert_array_equal(encoder.rising, np.isin(encoder.columns, [1, 2, 4]))
    features = encoder.transform(model._read(X))[:, encoder.rising]
    for feature, name in zip(features.T, ["brand", "code", "day"], strict=True):
        assert (np.diff(feature[X[name].argsort()]) >= 0).all()
    model._rising_columns = lambda: np.array([3])
    with pytest.raises(ValueError, match=r"monotonic_cst.*'note'"):
        model._prepare(X, y, None, reset=True)


def test_text_tells_many_classes_apart(rng):
    y = rng.integers(40, size=2000)
    X = pd.DataFrame(
        {"title": [" ".join([WORDS[k], *rng.choice(WORDS[40:], 2)]) for k in y]}
    )
    model = BiradialRBFClassifier(n_units=16, solver="adam", random_state=0)
    assert model.fit(X[:1600], y[:1600]).score(X[1600:], y[1600:]) > 0.9


def test_a_model_that_could_lean_on_names_still_knows_new_ones(rng):
    customer = np.arange(3000) // 25
    y = rng.normal(size=120)[customer]
    names = [f"{WORDS[k % 9]} {WORDS[k + 9]}" for k in customer]
    X = pd.DataFrame({"name": names, "spend": y + 0.4 * rng.normal(size=3000)})
    assert new_rows_score(X, y) > 0.7
