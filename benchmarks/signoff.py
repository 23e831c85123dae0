"""Monotone constraints, contributions and intervals against their peers, on one thread."""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from math import comb
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from field import (
    DATES,
    FieldTable,
    load_field,
    make_catboost,
    make_lightgbm,
    make_ours,
    measure,
)
from joblib import Memory
from panels import load_panels
from protocol import load_tables
from scipy.stats import gmean
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import sktransfer
from sktransfer._estimators.intervals import IntervalRegression

# How the chance of repaying goes with each of heloc's columns, in their order.
_HELOC_SIGNS = [1] * 5 + [-1, -1] + [1] * 4 + [0, -1, 0, 1] + [-1] * 4 + [0, 0, -1, 0]
# The same without the months since the last inquiry, whose codes -7 and -8 are in no order.
_UNCODED_SIGNS = [sign * (j != 14) for j, sign in enumerate(_HELOC_SIGNS)]
_EXPLAINED = "airfoil phoneme auto_mpg kin8nm concrete pima california_housing magic"
# Brute force costs 2^columns passes over the training rows for each explained row.
_TRAINING_ROWS, _EXPLAINED_ROWS = 1000, 8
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


def share_of_bands(model: Any, X: Any, y: np.ndarray, **options: Any) -> float:
    """Fit a model, and return what learning its bands added to the time."""
    learn, spent = IntervalRegression._learn_spread, []

    def timed_learn(*args: Any) -> Any:
        spread, seconds = timed(learn, *args)
        spent.append(seconds)
        return spread

    with patch.object(IntervalRegression, "_learn_spread", timed_learn):
        seconds = timed(model.fit, X, y, **options)[1]
    return spent[0] / (seconds - spent[0])


def fifths(arguments: argparse.Namespace) -> None:
    """Print the least coverage of any fifth of the rows, by three ways to order them."""
    index, cases = pd.read_csv(arguments.data / "field" / "index.csv"), []
    for one in load_field(arguments.data, list(index.name[index.task == "regression"])):
        is_forecast = one.split == "time"
        cases.append((one.name, one.X, one.y, *next(one.folds()), is_forecast, {}))
    for panel in load_panels():
        dates, order = panel.X.date, np.argsort(panel.X.date.to_numpy(), kind="stable")
        past, future = np.split(order, [np.count_nonzero(~panel.is_future)])
        options = {"times": dates.iloc[past]}
        cases.append(
            (f"{panel.name} panel", panel.X, panel.y, past, future, True, options)
        )
    results = {}
    for name, X, y, train, test, is_forecast, options in cases:
        if name not in (arguments.tables or [name]):
            continue
        make = getattr(sktransfer, arguments.family + "Regressor")
        model = make(n_jobs=1, random_state=0)
        if not results:  # The first fit loads or compiles the kernels.
            model.fit(X.iloc[train[:2000]], y[train[:2000]])
        added = share_of_bands(model, X.iloc[train], y[train], **options)
        predicted = model.predict(X.iloc[test])
        bounds = model.predict_interval(X.iloc[test])
        orders = {"prediction": predicted} | (
            {"horizon": np.arange(len(test))} if is_forecast else {}
        )
        text = X.select_dtypes(exclude=["number", "bool", "datetime"])
        if len(counts := text.drop(columns=DATES.get(name, [])).nunique()):
            levels = X[counts.idxmax()]
            orders["rarity"] = (
                levels.iloc[test].map(levels.iloc[train].value_counts()).fillna(0)
            )
        inside, holds_own = ((v == v.clip(*bounds.T)) for v in (y[test], predicted))
        results[name] = dict(
            zip(["coverage", "score"], judge(y[test], bounds), strict=True)
        )
        ties = np.random.default_rng(0).random(len(test))
        for by, values in orders.items():
            parts = np.array_split(inside[np.lexsort([ties, values])], 5)
            results[name][f"by {by}"] = min(map(np.mean, parts))
        results[name] |= {"outside its band": 1 - holds_own.mean(), "added time": added}
    print(pd.DataFrame(results).T.round(3).to_string())


def intervals(arguments: argparse.Namespace) -> None:
    """Print the coverage, the score over the peers', and the share added to `fit`."""
    peers, results = Memory(arguments.cache, verbose=0).cache(peers_intervals), {}

    for table, folds in regression_tables(arguments.data, arguments.tables):
        model, rows = make_ours(table, arguments.family, n_jobs=1, random_state=0), []
        if not results:  # The first fit loads or compiles the kernels.
            model.fit(table.X, table.y)
        for train, test in folds:
            added = share_of_bands(model, table.X.iloc[train], table.y[train])
            ours = judge(table.y[test], model.predict_interval(table.X.iloc[test]))
            rows.append([*ours, *peers(table, train, test), added])
        covered, score, light_covered, light, _, mapie, added = np.mean(rows, axis=0)
        results[table.name] = {
            "coverage": covered,
            "LightGBM's": light_covered,
            "score / LightGBM's": score / light,
            "score / MAPIE's": score / mapie,
            "added time": added,
        }
    frame = pd.DataFrame(results).T
    means = {name: gmean if "/" in name else "mean" for name in frame}
    print(pd.concat([frame, frame.agg(means).to_frame("mean").T]).round(3).to_string())


def monotone(arguments: argparse.Namespace) -> None:
    """Print 1 - AUC on heloc, as it comes and with its negative codes as missing cells."""
    (table,), results = load_field(arguments.data, ["heloc"]), {}
    for name, X in {"as it comes": table.X, "blanked": table.X[table.X >= 0]}.items():

        def error(make: Any, X: pd.DataFrame = X, **options: Any) -> float:
            seeded = (partial(make, table, random_state=k, **options) for k in range(3))
            return float(np.mean([measure(one, table, X).error for one in seeded]))

        results[name] = {
            "free": error(make_ours, n_jobs=1),
            "monotone": error(make_ours, n_jobs=1, monotonic_cst=_HELOC_SIGNS),
            "but for one": error(make_ours, n_jobs=1, monotonic_cst=_UNCODED_SIGNS),
            "LightGBM": error(make_lightgbm, monotone_constraints=_HELOC_SIGNS),
        }
    print(pd.DataFrame(results).T.round(4))


def brute_force(function: Any, row: np.ndarray, background: np.ndarray) -> list[float]:
    """Return a row's Shapley values by their definition."""
    n, sets = len(row), np.arange(2 ** len(row))
    members = (sets[:, None] >> np.arange(n)) % 2 == 1
    worth = np.array([function(np.where(m, row, background)).mean() for m in members])
    weights = np.array([1 / (n * comb(n - 1, k) or 1) for k in members.sum(axis=1)])
    return [
        np.dot(weights * ~members[:, j], worth[sets | 1 << j] - worth) for j in range(n)
    ]


def contributions(arguments: argparse.Namespace) -> None:
    """Print the distance from brute force, and each method's milliseconds per row."""
    import catboost
    import shap

    results = {}
    for one in load_tables(arguments.data, arguments.tables or _EXPLAINED.split()):
        # Explainers take arrays, so a category becomes its codes for every method.
        codes = {
            k: v.factorize()[0]
            for k, v in one.X.select_dtypes(exclude="number").items()
        }
        cells = one.X.assign(**codes).to_numpy(float)
        task = "regression" if one.task == "regression" else "binary"
        table = FieldTable(
            one.name, task, "random", pd.DataFrame(cells), one.y, None, None
        )
        order = np.random.default_rng(0).permutation(len(cells))
        new, train = cells[order[:64]], order[64:][:_TRAINING_ROWS]
        X, y, few = cells[train], one.y[train], new[:_EXPLAINED_ROWS]
        model = make_ours(table, arguments.family, n_jobs=1, random_state=0).fit(X, y)
        output = model.decision_function if table.has_classes else model.predict
        exact = np.array([brute_force(output, row, X) for row in few])
        found = model.predict_contributions(few)[:, :-1]
        light, cat = make_lightgbm(table).fit(X, y), make_catboost(table).fit(X, y)
        calls = {
            "ours": (model.predict_contributions, new),
            "LightGBM": (partial(light.predict, pred_contrib=True), new),
            "CatBoost": (
                lambda rows, cat=cat: cat.get_feature_importance(
                    catboost.Pool(rows), type="ShapValues", thread_count=1
                ),
                new,
            ),
        }
        for name, background in {"Kernel, all": X, "Kernel, 100": X[:100]}.items():
            explainer = shap.KernelExplainer(output, background)
            calls[name] = partial(explainer.shap_values, silent=True), few[:2]
        results[one.name] = {
            "columns": X.shape[1],
            "distance": np.linalg.norm(found - exact) / np.linalg.norm(exact),
        } | {k: 1000 * timed(f, rows)[1] / len(rows) for k, (f, rows) in calls.items()}
    print(pd.DataFrame(results).T.round(3).to_string())


def main() -> None:
    parts = {
        part.__name__: part for part in (monotone, contributions, intervals, fifths)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--tables", nargs="+", help="names; by default all")
    parser.add_argument("--family", default="BiradialRBF")
    parser.add_argument("--cache", metavar="FOLDER", help="for the peers' intervals")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
