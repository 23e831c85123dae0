"""Tables as people have them, against CatBoost's error and LightGBM's CPU time.

Everything runs on one thread. CatBoost takes about 20 minutes, so its errors are read
from FOLDER/field/catboost.json, or with --catboost measured again.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import metrics
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from threadpoolctl import threadpool_limits

import sktransfer

#: The network's defaults were chosen without looking at these.
SET_ASIDE = (
    "bird_strikes",
    "compas",
    "connect_4",
    "deliveries",
    "house_16h",
    "mfeat_factors",
    "norauto",
    "votes",
)
DATES = {
    "bike_dated": "date",
    "bird_strikes": "date",
    "employee_salaries": "date_first_hired",
    "flights": "time_hour",
    "hotel_rates": "date",
    "visibility": "time_hour",
}
_POWERS = {"poisson": 1.0, "tweedie": 1.5}


@dataclass
class FieldTable:
    """A frame as `pd.read_csv` gives it, with its target, weights and groups."""

    name: str
    task: str
    split: str
    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None

    @property
    def has_classes(self) -> bool:
        """Whether the task is classification."""
        return self.task in ("binary", "multiclass")

    def folds(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and the test rows of each fold."""
        n_rows = len(self.y)
        if self.split == "time":
            yield tuple(np.split(np.arange(n_rows), [int(0.8 * n_rows)]))
            return
        splitter = StratifiedKFold if self.has_classes else KFold
        splitter = GroupKFold if self.split == "group" else splitter
        folds = splitter(5, shuffle=True, random_state=0).split(
            self.X, self.y, self.groups
        )
        yield from list(folds)[: 3 if self.split == "group" or n_rows < 2500 else 1]

    def weights_of(self, rows: np.ndarray) -> np.ndarray | None:
        """Return some rows' exposure, if the table has one."""
        return None if self.weights is None else self.weights[rows]

    def predictions(self, model: Any, X: Any) -> np.ndarray:
        """Return what `error` takes."""
        return model.predict_proba(X) if self.has_classes else model.predict(X)

    def error(self, rows: np.ndarray, predicted: np.ndarray) -> float:
        """Return 1 - AUC, the log loss, RMSE or the deviance."""
        y = self.y[rows]
        if self.task == "binary":
            return max(0.005, 1 - metrics.roc_auc_score(y, predicted[:, 1]))
        if self.task == "multiclass":
            return max(0.02, metrics.log_loss(y, predicted, labels=np.unique(self.y)))
        if self.task == "regression":
            return metrics.root_mean_squared_error(y, predicted)
        return metrics.mean_tweedie_deviance(
            y, predicted, sample_weight=self.weights_of(rows), power=_POWERS[self.task]
        )

    def with_dates_as_numbers(self) -> pd.DataFrame:
        """Return the frame with its date as five parts and the days elapsed."""
        date = DATES.get(self.name)
        if date is None:
            return self.X
        when = pd.to_datetime(self.X[date]).dt.tz_localize(None)
        names = ("year", "month", "day", "hour", "day_of_week")
        parts = {name: getattr(when.dt, name) for name in names}
        days = (when - pd.Timestamp(0)) / pd.Timedelta(days=1)
        return self.X.drop(columns=date).assign(**parts, days=days)

    def for_trees(self) -> pd.DataFrame:
        """Return the frame as CatBoost and LightGBM take it, with text as categories."""
        X = self.with_dates_as_numbers()
        text = X.select_dtypes(exclude=["number", "bool"])
        X = X.assign(**dict(text.fillna("missing").astype("category").items()))
        return X.set_axis([f"x{j}" for j in range(X.shape[1])], axis=1)


def load_field(folder: Path, names: list[str] | None = None) -> Iterator[FieldTable]:
    """Read the named tables of FOLDER/field, or all of them."""
    index = pd.read_csv(folder / "field" / "index.csv", index_col="name")
    for name, row in (index.loc[names] if names else index).iterrows():
        X = pd.read_csv(folder / "field" / f"{name}.csv.gz", low_memory=False)
        y, weights, groups = (
            X.pop(key).to_numpy() if key in X else None
            for key in ("target", "exposure", "group")
        )
        y = y if weights is None else y / weights
        yield FieldTable(str(name), row["task"], row["split"], X, y, weights, groups)


def make_ours(table: FieldTable, family: str = "BiradialRBF", **options: Any) -> Any:
    """Return this package's estimator for a table's task."""
    if table.task in _POWERS:
        options["loss"] = table.task
    kind = "Classifier" if table.has_classes else "Regressor"
    return getattr(sktransfer, family + kind)(**options)


def make_lightgbm(table: FieldTable, **options: Any) -> Any:
    """Return LightGBM at its defaults, on one thread."""
    import lightgbm

    if table.task in _POWERS:
        options["objective"] = table.task
    model = lightgbm.LGBMClassifier if table.has_classes else lightgbm.LGBMRegressor
    return model(n_jobs=1, verbose=-1, **options)


def make_catboost(table: FieldTable, **options: Any) -> Any:
    """Return CatBoost at its defaults, on one thread."""
    import catboost

    losses = {"poisson": "Poisson", "tweedie": "Tweedie:variance_power=1.5"}
    if table.task in losses:
        options["loss_function"] = losses[table.task]
    kind = "Classifier" if table.has_classes else "Regressor"
    categories = list(table.for_trees().select_dtypes("category"))
    options |= {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return getattr(catboost, f"CatBoost{kind}")(cat_features=categories, **options)


def make_chimeraboost(table: FieldTable) -> Any:
    """Return ChimeraBoost at its defaults, on one thread."""
    import chimeraboost

    losses = {"poisson": "Poisson", "tweedie": "Tweedie"}
    options = {"loss": losses[table.task]} if table.task in losses else {}
    kind = "Classifier" if table.has_classes else "Regressor"
    categories = list(table.for_trees().select_dtypes("category"))
    model = getattr(chimeraboost, f"ChimeraBoost{kind}")
    return model(cat_features=categories, thread_count=1, random_state=0, **options)


def measure(
    make: Callable[[], Any], table: FieldTable, X: pd.DataFrame, **per_row: Any
) -> pd.Series:
    """Return a model's error, CPU seconds and worst total over a table's folds.

    The total is how far predictions on the training rows add up from the observed, as a
    share. `per_row` are further arguments of `fit`.
    """
    results = []
    for train, test in table.folds():
        given = {name: v[train] for name, v in per_row.items() if v is not None}
        seen, y, weights = X.iloc[train], table.y[train], table.weights_of(train)
        model, start = make(), time.process_time()
        model.fit(seen, y, sample_weight=weights, **given)
        seconds = time.process_time() - start
        error = table.error(test, table.predictions(model, X.iloc[test]))
        observed = y[:, None] == model.classes_ if table.has_classes else y
        totals = [
            np.average(v, 0, weights)
            for v in (table.predictions(model, seen), observed)
        ]
        results.append((error, seconds, np.max(abs(totals[0] / totals[1] - 1))))
    frame = pd.DataFrame(results, columns=["error", "seconds", "total"])
    return frame.agg({"error": "mean", "seconds": "mean", "total": "max"})


def summarise(ratios: pd.DataFrame) -> pd.DataFrame:
    """Return the geometric mean, the median and the worst of each column."""
    aside = ratios.index.isin(SET_ASIDE)
    rows = {
        "geometric mean": ratios.agg(gmean),
        "median": ratios.median(),
        "worst": ratios.max(),
    }
    if aside.any():
        rows["set aside"] = ratios[aside].agg(gmean)
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--tables", nargs="+", help="names; by default all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--family", default="BiradialRBF")
    parser.add_argument("--options", type=json.loads, default={}, help="ours, as JSON")
    parser.add_argument("--numeric-dates", action="store_true", help="as the peers get")
    parser.add_argument("--times", action="store_true", help="pass the rows' dates")
    parser.add_argument("--catboost", action="store_true")
    parser.add_argument("--chimeraboost", action="store_true", help="as a further peer")
    arguments = parser.parse_args()
    stored = json.loads((arguments.data / "field" / "catboost.json").read_text())

    results = {}
    for table in load_field(arguments.data, arguments.tables):
        ours = partial(
            make_ours, table, arguments.family, n_jobs=1, **arguments.options
        )
        X = table.with_dates_as_numbers() if arguments.numeric_dates else table.X
        times = None
        if arguments.times and table.split == "time":
            times = table.with_dates_as_numbers()["days"].to_numpy()
        if not results:  # The first fit loads or compiles the kernels.
            ours().fit(X[::20], table.y[::20])
        runs = [
            measure(
                partial(ours, random_state=seed),
                table,
                X,
                groups=table.groups,
                times=times,
            )
            for seed in arguments.seeds
        ]
        own, trees = pd.DataFrame(runs).mean(), table.for_trees()
        light = measure(partial(make_lightgbm, table), table, trees)
        best = stored[table.name][0]
        if arguments.catboost:
            best = measure(partial(make_catboost, table), table, trees).error
        results[table.name] = {
            "ours": own.error / best,
            "LightGBM": light.error / best,
            "our time": own.seconds / light.seconds,
            "totals": 1 + max(run.total for run in runs),
            "worst seed": max(r.error for r in runs) / min(r.error for r in runs),
        }
        if arguments.chimeraboost:
            other = measure(partial(make_chimeraboost, table), table, trees)
            results[table.name]["ChimeraBoost"] = other.error / best
            results[table.name]["its time"] = other.seconds / light.seconds
        print(
            f"{table.name:18}",
            *(f"{v:8.3f}" for v in results[table.name].values()),
            flush=True,
        )
    print(summarise(pd.DataFrame(results).T).round(3).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
