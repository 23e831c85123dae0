"""The time of each public call of each estimator, over that of its nearest peer."""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.datasets import make_friedman1
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.tree import DecisionTreeClassifier

import sktransfer
from sktransfer.rules import extract_rules

SHAPES = [(150, 2), (5000, 20), (1000, 1000)]


def make_problem(
    model: BaseEstimator, n_rows: int, n_features: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return Friedman's first function, standardised, or whether it is above its mean."""
    X, y = make_friedman1(n_rows, max(n_features, 5), noise=1, random_state=seed)
    X, y = np.ascontiguousarray(X[:, :n_features]), (y - 14.4) / 5
    X -= 0.5
    X *= 12**0.5
    return X, (y > 0).astype(int) if is_classifier(model) else y


def seconds(call: Callable[[], object], budget: float = 0.3) -> float:
    """Return the median time of as many calls as fit the budget, and one at least."""
    times: list[float] = []
    while sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def as_frame(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("x")


def time_fits(model: BaseEstimator) -> dict[str, float]:
    times = {}
    for shape in SHAPES:
        fit = partial(clone(model).fit, *make_problem(model, *shape))
        times[f"fit {shape[0]}x{shape[1]}"] = seconds(fit)
    return times


def time_predictions(model: BaseEstimator, n_rows: int) -> dict[str, float]:
    X, y = make_problem(model, 5000, 20)
    many, times = make_problem(model, n_rows, 20, seed=1)[0], {}
    for kind, convert in {"array": np.asarray, "frame": as_frame}.items():
        fitted = clone(model).fit(convert(X), y)
        times[f"one row, {kind}"] = seconds(partial(fitted.predict, convert(many[:1])))
        times[f"batch, {kind}"] = seconds(partial(fitted.predict, convert(many)))
    if hasattr(model, "partial_fit"):
        options = {"classes": [0, 1]} if is_classifier(model) else {}
        stream = partial(clone(model).partial_fit, X[:1000], y[:1000], **options)
        stream()
        times["partial_fit"] = seconds(stream)
    return times


def measure(model: BaseEstimator, n_rows: int) -> pd.Series:
    X, y = make_problem(model, 200, 5)
    model = model.set_params(random_state=0)
    clone(model).fit(X, y).predict(X)  # Compiles.
    return pd.Series(time_fits(model) | time_predictions(model, n_rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=sktransfer.__all__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of a batch")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # The peers' defaults raise it.

    peers = {}
    for mlp, boosting in [
        (MLPClassifier(), HistGradientBoostingClassifier()),
        (MLPRegressor(), HistGradientBoostingRegressor()),
    ]:
        times = measure(mlp, 1000)
        batches = time_predictions(boosting, arguments.rows)
        times.update({k: v for k, v in batches.items() if k.startswith("batch")})
        peers[is_classifier(mlp)] = times
    ratios = {"peer's seconds, classifier": peers[True], "regressor": peers[False]}
    for name in arguments.models:
        model = getattr(sktransfer, name)()
        ratios[name] = measure(model, arguments.rows) / peers[is_classifier(model)]
    print("Over the MLP's time, or for a batch HistGradientBoosting's")
    print(pd.DataFrame(ratios).T[peers[True].index].to_string(float_format="%.3g"))

    ours, mlp = sktransfer.BiradialRBFClassifier(random_state=0), MLPClassifier()
    X, y = make_problem(ours, 2000, 20)
    grid = {"alpha": [0.01, 0.1, 1]}
    searches = (GridSearchCV(m, grid, cv=3, n_jobs=2) for m in (ours, mlp))
    own, other = (seconds(partial(search.fit, X, y)) for search in searches)
    print(f"A grid search, 2000x20: {own:.1f} s, and the MLP's {other:.1f} s")
    own = seconds(partial(extract_rules, ours.fit(X, y), X, y))
    other = seconds(partial(DecisionTreeClassifier(max_leaf_nodes=8).fit, X, y))
    print(f"extract_rules: {own:.2f} s, and a tree of 8 leaves {other:.3f} s")


if __name__ == "__main__":
    main()
