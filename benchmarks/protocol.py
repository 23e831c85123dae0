"""The tables, splits, peers and score that every accuracy benchmark shares."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import datasets
from sklearn.base import BaseEstimator
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.metaestimators import available_if

import sktransfer

TASKS = ("classification", "regression")
PEERS = ("MLP", "SVM", "RandomForest", "HistGradientBoosting")


@dataclass
class Table:
    """A raw frame and its target."""

    name: str
    task: str
    X: pd.DataFrame
    y: np.ndarray

    def folds(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield five folds under 2,500 rows, two under 10,000, else one."""
        splitter = StratifiedKFold if self.task == "classification" else KFold
        folds = list(splitter(5, shuffle=True, random_state=0).split(self.X, self.y))
        n_rows = len(self.y)
        yield from folds[: 5 if n_rows < 2_500 else 2 if n_rows < 10_000 else 1]

    def blanked(self, rows: np.ndarray, share: float, seed: int) -> pd.DataFrame:
        """Return some rows with a random share of their cells missing."""
        X = self.X.iloc[rows]
        return X.mask(np.random.default_rng(seed).random(X.shape) < share)

    def error(self, rows: np.ndarray, predicted: np.ndarray) -> float:
        """Return the misclassified share, or RMSE over the standard deviation."""
        if self.task == "classification":
            return float(np.mean(np.ravel(predicted) != self.y[rows]))
        return float(root_mean_squared_error(self.y[rows], predicted) / self.y.std())


def table_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the options that choose the tables and the seed."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data",
        type=Path,
        required=True,
        metavar="FOLDER",
        help="holds index.csv (name, task, suite) and TASK/NAME.csv.gz",
    )
    parser.add_argument("--tables", nargs="+", help="names; by default the suite")
    parser.add_argument("--seed", type=int, default=0, help="of the models")
    return parser


def load_tables(folder: Path, names: list[str] | None = None) -> list[Table]:
    """Read the named tables, or those marked as the suite."""
    index = pd.read_csv(folder / "index.csv", index_col="name")
    chosen = index.loc[names] if names else index[index["suite"] == "yes"]
    tables = []
    for name, task in chosen["task"].items():
        frame = pd.read_csv(folder / task / f"{name}.csv.gz")
        y = frame.pop("target").to_numpy()
        tables.append(Table(str(name), task, frame, y))
    return tables


def other_tables(folder: Path) -> list[Table]:
    """Return tables from outside the suite: some of the folder's, and scikit-learn's."""
    problems = {
        "classification": {
            "digits": datasets.load_digits(return_X_y=True),
            "breast_cancer": datasets.load_breast_cancer(return_X_y=True),
            "clusters": datasets.make_classification(
                3000,
                40,
                n_informative=6,
                n_redundant=4,
                n_clusters_per_class=4,
                random_state=0,
            ),
            "hastie": datasets.make_hastie_10_2(3000, random_state=0),
        },
        "regression": {
            "diabetes": datasets.load_diabetes(return_X_y=True),
            "friedman1": datasets.make_friedman1(3000, 30, noise=1, random_state=0),
            "friedman3": datasets.make_friedman3(600, noise=0.1, random_state=0),
            "linear": datasets.make_regression(
                500, 40, n_informative=8, noise=60, random_state=0
            ),
        },
    }
    return load_tables(folder, ["iris", "appendicitis", "arrhythmia", "adult"]) + [
        Table(name, task, pd.DataFrame(X).add_prefix("x"), y)
        for task, named in problems.items()
        for name, (X, y) in named.items()
    ]


def make_ours(family: str, task: str, seed: int) -> BaseEstimator | None:
    """Return this package's classifier or regressor of a family, if it has one.

    "quick" is the BiradialRBF family's quick setting.
    """
    kind = "Classifier" if task == "classification" else "Regressor"
    if family == "quick":
        return make_ours("BiradialRBF", task, seed).set_params(effort="quick")
    model = getattr(sktransfer, family + kind, None)
    return model and model(random_state=seed)


def make_peer(name: str, task: str, seed: int) -> BaseEstimator:
    """Return a scikit-learn model at its defaults, behind the usual preprocessing."""
    if name == "CatBoost":
        return _make_catboost(task, seed)
    classifier, regressor = {
        "MLP": (MLPClassifier, MLPRegressor),
        "SVM": (SVC, SVR),
        "RandomForest": (RandomForestClassifier, RandomForestRegressor),
        "HistGradientBoosting": (
            HistGradientBoostingClassifier,
            HistGradientBoostingRegressor,
        ),
    }[name]
    model = classifier() if task == "classification" else regressor()
    if "random_state" in model.get_params():
        model.set_params(random_state=seed)
    if task == "regression" and name in ("MLP", "SVM"):
        model = TransformedTargetRegressor(model, transformer=StandardScaler())
    return make_pipeline(make_encoder(), model)


def _make_catboost(task: str, seed: int) -> BaseEstimator:
    import catboost

    kind = "Classifier" if task == "classification" else "Regressor"
    model = getattr(catboost, f"CatBoost{kind}")
    options = {
        "random_seed": seed,
        "thread_count": 1,
        "verbose": False,
        "allow_writing_files": False,
    }
    return _WithOwnCategories(partial(model, **options))


class _WithOwnCategories(BaseEstimator):
    """CatBoost on the raw frame, told which columns are text."""

    def __init__(self, make: Callable[..., Any]) -> None:
        self.make = make

    def _filled(self, X: pd.DataFrame) -> pd.DataFrame:
        return X.fillna(dict.fromkeys(self.text_, "missing"))

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> "_WithOwnCategories":
        self.text_ = list(X.select_dtypes(exclude=["number", "bool"]))
        self.model_ = self.make(cat_features=self.text_).fit(self._filled(X), y)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.model_.predict(self._filled(X))

    @available_if(lambda self: hasattr(self.model_, "predict_proba"))
    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        return self.model_.predict_proba(self._filled(X))


def make_encoder() -> BaseEstimator:
    """Return median imputation, standard scaling and one-hot encoding."""
    return make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def geometric_means(ratios: pd.DataFrame) -> pd.DataFrame:
    """Average per task the ratios in a frame indexed by task and table."""
    return ratios.groupby(level="task").agg(gmean)
