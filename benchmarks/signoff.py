"""Monotone constraints, contributions and intervals against their peers, on one thread."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from field import FieldTable, load_field, make_catboost, make_lightgbm
from protocol import load_tables
from sklearn.model_selection import train_test_split

_COVERAGE = 0.9
_TAILS = ((1 - _COVERAGE) / 2, (1 + _COVERAGE) / 2)
Fold = tuple[np.ndarray, np.ndarray]


def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    """Return a call's result and its CPU seconds."""
    start = time.process_time()
    return function(*args, **kwargs), time.process_time() - start


def regression_tables(
    folder: Path, names: list[str] | None
) -> Iterator[tuple[FieldTable, list[Fold]]]:
    """Yield the suite's and the field's regression tables with random splits."""
    for one in load_tables(folder):
        if one.task == "regression" and one.name in (names or [one.name]):
            table = FieldTable(one.name, one.task, "random", one.X, one.y, None, None)
            yield table, list(one.folds())
    index = pd.read_csv(folder / "field" / "index.csv")
    for name in index.query("task == 'regression' and split == 'random'")["name"]:
        if name in (names or [name]):
            (table,) = load_field(folder, [name])
            yield table, list(table.folds())


def judge(y: np.ndarray, bounds: np.ndarray) -> tuple[float, float]:
    """Return the coverage, and the interval score: the width plus a fine for a miss."""
    low, high = np.sort(bounds, axis=1).T
    misses = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return np.mean(misses == 0), np.mean(high - low + misses / _TAILS[0])


def peers_intervals(
    table: FieldTable, train: np.ndarray, test: np.ndarray
) -> list[float]:
    """Return `judge` of two LightGBM quantile models, and of MAPIE around CatBoost."""
    from mapie.regression import SplitConformalRegressor

    X, y = table.for_trees(), table.y
    models = (make_lightgbm(table, objective="quantile", alpha=q) for q in _TAILS)
    bounds = [m.fit(X.iloc[train], y[train]).predict(X.iloc[test]) for m in models]
    fitted, held = train_test_split(train, test_size=0.2, random_state=0)
    catboost = make_catboost(table).fit(X.iloc[fitted], y[fitted])
    # MAPIE probes a model with floats, which CatBoost refuses as categories.
    hidden = SimpleNamespace(fit=None, predict=catboost.predict, fitted_=True)
    mapie = SplitConformalRegressor(hidden, _COVERAGE, prefit=True)
    conformal = mapie.conformalize(X.iloc[held], y[held]).predict_interval(X.iloc[test])
    return [
        *judge(y[test], np.column_stack(bounds)),
        *judge(y[test], conformal[1][:, :, 0]),
    ]
