"""Each part's graph gives what the part itself does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sktransfer._models.constraints import Constraints
from sktransfer._models.imputation import Imputer
from sktransfer._models.rbf.boosted import BoostedBoxes
from sktransfer._models.rbf.families import KINDS
from sktransfer._models.rbf.kinds import Seed
from sktransfer._runtime.migrations.tables_fields import NumberLookup
from sktransfer._tables.dates import Calendar
from sktransfer._tables.fields import DatePart
from sktransfer._tables.lookups import Lookup, group_rows
from sktransfer._training.losses import make_loss
from sktransfer._training.objective import Data
from sktransfer.export._cells import read_field
from sktransfer.export._features import look_up
from sktransfer.transfer import available_transfers, get_transfer
from sktransfer.transfer._base import Rows
from sktransfer.transfer._catalogue import _has_graph

from .exported import run_function

RNG = np.random.default_rng(0)
STAND_INS = np.sort(RNG.normal(size=(5, 16)))
FULL = RNG.normal(size=(200, 5))
# With missing cells, and a few rows that are far away.
X = np.where(
    RNG.random(FULL.shape) < 0.1, np.nan, FULL * np.r_[[40] * 5, [1] * 195][:, None]
)
NAMES = [name for name in available_transfers() if _has_graph(type(get_transfer(name)))]


def graph_rows(X, stand_ins):
    filled = np.where(np.isnan(X), stand_ins.mean(axis=1)[:, None], X)
    return Rows(X, filled, stand_ins)


@pytest.mark.parametrize("kind", [*(k for k in KINDS if k is not BoostedBoxes), *NAMES])
def test_a_units_graph_is_its_formula(kind):
    rng = np.random.default_rng(1)
    if isinstance(kind, str):
        units = get_transfer(kind)
        params = units.initialize(FULL[:7], FULL, 0.2, rng)
    else:
        y = (FULL[:, :1] * FULL[:, 1:2]).astype(np.float32)
        data = Data(
            FULL.astype(np.float32),
            y,
            np.ones(200),
            make_loss("squared_error", None, 1.5),
        )
        units, params = kind.start(
            7, Seed(data, 0 * y, STAND_INS, Constraints.free(5)), rng
        )
    params = params + 0.2 * rng.normal(size=params.shape)
    expected = units._evaluate(params, Rows.of(X, STAND_INS))[0]
    found = run_function(
        lambda X: units._graph(params, graph_rows(X.T, STAND_INS)).T, X
    )
    assert expected.std(axis=0).min() > 1e-3
    assert_allclose(found, expected, 1e-6, 1e-6)


def test_the_usual_transfers_have_graphs():
    assert {"biradial", "gaussian", "logistic"} <= set(NAMES)


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
def test_filling_solves_the_same_equations(share):
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(300, 3)) @ rng.normal(size=(3, 40))
        + rng.normal(size=(300, 40)) / 9
    )
    X[:30, 0] = np.nan  # This one is left missing.
    imputer = Imputer.fit(X, np.arange(40))
    X[rng.random(X.shape) < share] = np.nan
    assert_allclose(run_function(imputer.fill_each, X), imputer.fill(X), atol=1e-5)


@pytest.mark.parametrize("part", ["day", "month", "weekday"])
def test_a_dates_parts_are_those_of_the_calendar(part):
    dates = pd.Series([*pd.date_range("1895-01-01", "2105-01-01", freq="23h"), pd.NaT])
    seconds = (dates - pd.Timestamp(0)).dt.total_seconds().to_numpy()[:, None]
    found = run_function(
        lambda X: read_field(DatePart(0, part, Calendar()), X), seconds
    )
    assert_array_equal(
        found[:, 0], getattr(dates.dt, part.replace("weekday", "day_of_week"))
    )


@pytest.mark.parametrize("inputs", [[0], [1, 2], [1, 2, 3]])
def test_a_lookup_finds_the_same_entries(inputs):
    rng = np.random.default_rng(0)
    values = rng.choice([0, -0.0, 0.1, 2.5, 2**24 + 1, 2**24, 1e30, np.nan], 300)
    cells = np.c_[values, rng.choice([0, 1, 2, 150_000, np.nan], (300, 3))]
    if len(inputs) > 1:
        kind, keys = Lookup, group_rows(cells[:60, inputs])[0]
    else:
        kind, keys = NumberLookup, np.array([0, np.float32(0.1), 2**24 + 1, 1e30])
    lookup = kind.of(inputs, keys, rng.normal(size=len(keys)))
    cells[::2, 0] = cells[::2, 0].astype(np.float32)
    assert_array_equal(run_function(lambda X: look_up(lookup, X), cells), lookup(cells))


@pytest.mark.parametrize("n_rows", [0, 1, 7, 8, 9, 100])
def test_blocks_take_any_number_of_rows(n_rows):
    X = FULL[:n_rows]
    assert_array_equal(run_function(lambda X: X.graph.map_blocks(abs, X, 8), X), abs(X))
