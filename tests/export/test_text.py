"""Strings are read in a graph exactly as in Python, or the row is refused."""

import locale

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sktransfer import BiradialRBFClassifier, BiradialRBFRegressor
from sktransfer._runtime.migrations.tables_fields import OldWord
from sktransfer._tables.columns import read_column
from sktransfer._tables.fields import Category, Number, Word
from sktransfer._tables.scores import TextScore
from sktransfer._tables.text import learn_terms
from sktransfer.export import to_onnx
from sktransfer.export._cells import read_field
from sktransfer.export._text import read_scores

from .exported import assert_same, run, run_function

QUICK = {"effort": "quick", "random_state": 0}
# Letters, marks of two classes, a ligature, Han, Hangul, emoji, joiners and spaces.
PIECES = [
    *"aAbB1 ß'\u2019.\t\xa0éÉ\u0301\u0323ﬁ猫好한👍\ufe0f\u200dकि\u0651\u064e\ue000",
    "ab ",
]


def random_texts(n_texts, seed):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(PIECES, rng.integers(12))) for _ in range(n_texts)]


def read_both_ways(field, texts):
    """Return the graph's cells, with inf for a refused row, and Python's."""

    def read(X):
        cells, faults = read_field(field, X), X.graph.faults
        return cells if faults is None else np.where(faults > 0, np.inf, cells)

    column = np.array(texts, object)[:, None]
    return run_function(read, column)[:, 0], field.read(read_column(column, 0))


def test_scores_of_any_text_are_pythons():
    column = read_column(np.array(random_texts(300, 0), object)[:, None], 0)
    used = np.arange(len(column.factorized[0]))
    vocabulary, _, scales = learn_terms(column, used, np.full(len(used), 2.0))
    weights = np.random.default_rng(0).normal(size=(2, len(scales)))
    scores = [TextScore(0, vocabulary, own) for own in weights]
    texts = np.array([*random_texts(900, 0), "Жук ☃ \U0001faff"], object)[:, None]
    expected = [score.read(read_column(texts, 0)) for score in scores]
    found = run_function(lambda X: read_scores(scores, X), texts)
    assert_allclose(found.T, expected, atol=1e-12)


@pytest.mark.parametrize(
    "field", [Word(0, "öl"), Word(0, "小猫"), Word(0, "don't"), OldWord(0, "öl")]
)
def test_a_word_is_found_as_in_python(field):
    texts = ["ÖL", "Heizöl", "öl_b2", "x\nöl.", "B2猫öl", "小猫咪", "", " ", "é öl"]
    found, expected = read_both_ways(field, [*texts, "'DON\u2019T'", "don t"])
    assert {0, 1} <= set(expected)
    assert_array_equal(found, expected)


@given(st.lists(st.text("0123456789.-+eE x", max_size=4), min_size=20))
def test_text_is_a_number_or_missing(texts):
    texts += [
        "007",
        " 1e3",
        "inf",
        "0.1",
        "-.30000000000000004E-07",
        "9.999999999999999999",
    ]
    assert_array_equal(*read_both_ways(Number(0, True, True), texts))


def test_numbers_are_read_under_a_locale_with_a_decimal_comma():
    before = locale.setlocale(locale.LC_ALL)
    try:
        locale.setlocale(locale.LC_ALL, "de_DE.UTF-8")
    except locale.Error:
        pytest.skip("This machine has no German locale.")
    try:
        found, _ = read_both_ways(Number(0, True, True), ["1.5", "-2.25e1"])
    finally:
        locale.setlocale(locale.LC_ALL, before)
    assert found.tolist() == [1.5, -22.5]


LEVELS = ["New York", "AA", "Aa", "007", "True"]
LATER = [
    "new york",
    " NEW  York ",
    "NewYork",
    "York",
    "",
    "  ",
    "AA ",
    "aa",
    "7.0",
    "+07",
]


@pytest.mark.parametrize("more", [[], ["Öl", "Москва"], ["a b c d e f g h i j"]])
def test_other_spellings_of_a_level_are_found_as_in_python(more):
    texts = [*LEVELS, *LATER, "TRUE", "1", "O\u0308L", "МОСКВА", "A b c d e f g h I j"]  # noqa: RUF001
    found, expected = read_both_ways(
        Category(0, LEVELS + more), [*texts, "New\xa0York"]
    )
    assert_array_equal(found[:-1], expected[:-1])
    assert found[-1] == (expected[-1] if more else np.inf)


def test_free_text_and_codes_are_exported():
    rng = np.random.default_rng(0)
    words = rng.choice(["gut", "BÖSE", "rot", "groß", "alt", "👎"], (400, 4))
    family = rng.integers(3, size=400)
    X = pd.DataFrame({"note": list(map(" ".join, words))})
    X["code"] = [f"{'XYZ'[k]}-{rng.integers(10**5)}" for k in family]
    y = (words == "BÖSE").sum(1) + family
    model = BiradialRBFRegressor(**QUICK).fit(X[:300], y[:300])
    assert all("text" in kind for kind in model.column_kinds_.values())
    assert_same(model, X[300:].mask(rng.random((100, 2)) < 0.1))
    assert run(to_onnx(model), X[:0])["prediction"].shape == (0, 1)


def test_placeholders_and_integer_dates_need_only_standard_operators():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2023") + pd.to_timedelta(rng.integers(700, size=500), "D")
    X = pd.DataFrame({"day": days.strftime("%Y%m%d").astype(int)})
    X["age"] = np.where(rng.random(500) < 0.3, -999, rng.uniform(0, 9, 500))
    X["shop"] = rng.choice(list("abc"), 500)
    y = days.day_of_week + np.maximum(X["age"], -3) + (X["shop"] == "a")
    model = BiradialRBFRegressor(**QUICK).fit(X, y)
    assert "placeholder" in model.column_kinds_["age"]
    assert_same(model, X.assign(day=X["day"].mask(X.index < 5, 0)))
    onnx.checker.check_model(exported := to_onnx(model))
    assert {opset.domain for opset in exported.opset_import} == {"", "ai.onnx.ml"}


@pytest.mark.parametrize("cell", [np.inf, "1,5", "n/a"])
def test_a_row_that_predict_refuses_gets_nan(cell):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    if isinstance(cell, str):
        X = np.c_[X.astype(object), rng.choice(["a", "b"], 100)]
    model = BiradialRBFClassifier(**QUICK).fit(X, X[:, 0] > 0)
    X[3, 1] = cell
    with pytest.raises(ValueError, match="Column 1"):
        model.predict(X)
    found = run(to_onnx(model), X)["probabilities"]
    assert_array_equal(np.isnan(found).all(axis=1), np.arange(100) == 3)
