"""Codes, spellings and ordered categories, and how each column is reported."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mapie.regression import SplitConformalRegressor
from numpy.testing import assert_allclose, assert_array_equal

from sktransfer import BiradialRBFRegressor, FSMClassifier
from sktransfer._tables.columns import as_table
from sktransfer._tables.schema import Schema
from tests.estimators.quick import each, outputs, target

WHOLE = [str(k) for k in range(100, 160)]


def quick(**options):
    return BiradialRBFRegressor(n_units=16, solver="adam", random_state=0, **options)


def table(cells):
    return as_table(cells if np.ndim(cells) == 2 else pd.DataFrame({"c": cells}))


def levels_read(training, later, listed="from_dtype"):
    once = table(training)
    schema = Schema.infer(once[np.arange(len(once)).repeat(3).tolist(), :], listed)
    return schema.decode(0, schema.read(table(later))[:, 0]).tolist()


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1.5", "2.25", "nan"], "number"),
        (["1", "2", "3"], "category of 3 levels, number"),
        (["1.1", "1.10", "1.2"], "category of 3 levels, number"),
        (["007", "12.5"], "category of 2 levels, number"),
        (WHOLE, "category of 60 levels, number"),
        ([*WHOLE, "V57", "?"], "category of 62 levels, number"),
        ([*range(100, 160), "SKU4"], "category of 61 levels, number"),
        ([f"K{k}" for k in WHOLE], "category of 60 levels"),
        (
            ["1.2.3", "10.0.0.1", *(f"2.{k}.0" for k in range(9))],
            "category of 11 levels",
        ),
        ([None, " "], "ignored: empty in training"),
    ],
)
def test_what_text_of_digits_is(values, kind):
    assert Schema.infer(table(3 * values)).describe(1) == [kind]


@pytest.mark.parametrize(
    "values",
    [
        [*WHOLE, "-"],
        [*WHOLE, "1,234"],
        ["unknown", *(f"{k},5" for k in WHOLE)],
        [f"${k}" for k in WHOLE],
        [f"{k}.5 kg" for k in WHOLE],
    ],
)
def test_amounts_that_are_not_plain_are_refused(values):
    with pytest.raises(ValueError, match="'c' is text that looks like numbers"):
        Schema.infer(table(values))


def test_another_spelling_of_one_level_is_that_level():
    known = ["Köln", "New York", "3", "007", "True"]
    later = ["KO\u0308LN", "new\xa0york\n", "3.0", "7", "TRUE", "Bonn"]
    assert levels_read(known, later) == [*known, None]
    assert levels_read(known, [3.0, 7, 4, np.nan]) == ["3", "007", None, None]
    assert levels_read([3, 0.1], ["3.0", "0.10"], [0]) == [3, 0.1]


def test_levels_that_training_keeps_apart_stay_apart():
    known = ["AA", "Aa", "aa", "1.1", "1.10"]
    assert levels_read(known, [*known, "aA", "1.100"]) == [*known, None, None]


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=4))
def test_integer_levels_are_exact_in_every_container(ids):
    ids = [*ids, 2**60, 2**60 + 1]
    gapped = [*ids, None]
    for cells in [
        np.array(ids)[:, None],
        pd.array(gapped, "Int64"),
        pd.Categorical(ids),
        pl.DataFrame({"c": gapped}),
        np.array(gapped, object)[:, None],
    ]:
        assert levels_read(cells, cells, [0])[: len(ids)] == ids
        assert levels_read(cells, list(map(str, ids)), [0]) == ids


def test_an_ordered_category_keeps_its_order():
    order = ["tiny", "small", "medium", "large", "huge"]
    cells = pd.Categorical(sorted(order) * 40, order, ordered=True)
    frame = pd.DataFrame({"c": cells})
    for same in [
        pa.Table.from_pandas(frame),
        pl.DataFrame({"c": list(cells)}, {"c": pl.Enum(order)}),
    ]:
        assert Schema.infer(table(same)).levels == [order]
    y = cells.codes + np.random.default_rng(0).normal(0, 0.1, 200)
    found = quick().fit(frame, y).predict(pd.DataFrame({"c": order}))
    assert (np.diff(found) > 0.2).all()


@pytest.fixture(scope="module")
def orders():
    rng, n = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "placed": pd.Timestamp("2023")
            + pd.to_timedelta(rng.integers(50, size=n), "D"),
            "express": rng.choice(["Yes", "No"], n),
            "id": [f"{k:x}" for k in rng.integers(2**62, size=n)],
            "remark": None,
            "currency": 1.0,
            "price": rng.normal(size=n),
        }
    )
    return X, np.where(X["placed"].dt.day_of_week.isin([1, 2, 5]), 1.0, -1.0)


@each()
def test_a_weekday_is_learned_and_an_empty_column_stays_ignored(model, orders):
    X, y = orders[0], target(model, orders[1])
    assert model.fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.9
    assert model.feature_importances_.shape == (6,)
    assert model.feature_importances_[0] > 0.8
    respelled = X.assign(
        placed=X["placed"].dt.strftime("%d %b %Y"),
        express=X["express"].str.upper(),
        remark="late",
    )
    assert_array_equal(outputs(model, respelled), outputs(model, X))
    assert_allclose(outputs(model, X[:3]), outputs(model, X)[:3])


def test_each_column_is_reported_and_conformal_wrappers_work(orders):
    X, y = orders
    model = quick().fit(X[:200], y[:200])
    assert model.column_kinds_ == {
        "placed": "date, weekday",
        "express": "category of 2 levels",
        "id": "ignored: its values do not recur, like row IDs",
        "remark": "ignored: empty in training",
        "currency": "ignored: it is constant, or says nothing of the target",
        "price": "number",
    }
    with pytest.warns(UserWarning, match="feature names|appear fitted"):
        wrapper = SplitConformalRegressor(model, 0.9).conformalize(
            X[200:300], y[200:300]
        )
    low, high = wrapper.predict_interval(X[300:])[1][:, :, 0].T
    assert np.mean((low <= y[300:]) & (y[300:] <= high)) > 0.8


def test_impute_keeps_every_dtype_and_every_present_cell():
    k = np.arange(60) % 2
    days = pd.Series(pd.date_range("2024-01-10", periods=60))
    X = pd.DataFrame(
        {
            "ordered": pd.Categorical.from_codes(k, ["low", "high"], ordered=True),
            "long": pd.Categorical(2**60 + k),
            "count": pd.array(2**55 + 64 * k + 1, "Int64"),
            "flag": pd.array(k == 1, "boolean"),
            "single": np.float32(0.1) * k.astype("f4"),
            "padded": np.where(k, " a ", "b"),
            "digits": np.where(k, "1.50", "2.25"),
            "zoned": days.dt.tz_localize("Europe/Paris"),
            "written": days.dt.strftime("%d.%m.%Y"),
            "iso": days.dt.strftime("%Y-%m-%d"),
            "day": days.dt.date,
            "wait": pd.to_timedelta(k, "h"),
        }
    )
    model = FSMClassifier(max_units=2, random_state=0).fit(X, k)
    blanks = np.eye(60, X.shape[1], dtype=bool)
    gapped = X.mask(blanks)
    filled = model.impute(gapped)
    pd.testing.assert_frame_equal(filled.mask(blanks), gapped)
    assert filled.notna().all(axis=None)
    for name in ["ordered", "long", "flag"]:
        assert filled[name].equals(X[name])
    assert pd.to_datetime(filled["written"], format="%d.%m.%Y").isin(days).all()
    assert filled["iso"].isin(X["iso"]).all()
    gapped = gapped.astype({"long": "Int64"})
    for frame in [pl.from_pandas(gapped), pa.Table.from_pandas(gapped)]:
        filled = model.impute(frame)
        assert filled.schema == frame.schema
        assert filled.to_pandas().notna().all(axis=None)
        assert filled[12:].equals(frame[12:])
    cells = gapped.to_numpy()
    assert pd.notna(model.fit(cells, k).impute(cells)).all()


def test_columns_are_read_without_pandas():
    program = """
import sys; sys.modules["pandas"] = None
from sktransfer._tables import columns, schema
table = columns.as_table([["13/01/1970", "a"], ["14/01/1970", "b"]] * 3)
assert schema.Schema.infer(table).read(table).tolist() == [[12, 0], [13, 1]] * 3
"""
    subprocess.run([sys.executable, "-c", program], check=True)
