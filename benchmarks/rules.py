"""Rules against a tree of 8 leaves, FIGS and their own network, on one thread.

The field's tables have the field's errors, and the suite's classification tables the
share of wrong labels. A method is a peer ("tree", "figs", "network"), or a form and a size
("list-12", "sum-100", "list-auto", or "auto-auto" for the defaults). A third part leaves
some of the extraction out, as in "sum-12-alone"; see ABLATIONS.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from field import FieldTable, load_field, make_ours
from joblib import Memory
from protocol import load_tables
from scipy.stats import gmean
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from sktransfer.rules import extract_rules

_NO_UNITS = {"_teacher._N_UNITS": 0}
#: What each ablation replaces in sktransfer.rules.
ABLATIONS: dict[str, dict[str, Any]] = {
    "unsteepened": {"_induce.steepened": lambda fit: fit},
    "no_units": _NO_UNITS,
    "alone": _NO_UNITS
    | {
        "_induce.TEACHER_SHARE": 0.0,
        "_teaching.TEACHER_SHARE": 0.0,
        "_teaching._FULL_TABLE": 1,
    },
}


class SuiteTable(FieldTable):
    """A classification table of the suite, with the suite's folds and error."""

    def folds(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return self.source.folds()

    def error(self, rows: np.ndarray, predicted: np.ndarray) -> float:
        return self.source.error(rows, np.unique(self.y)[predicted.argmax(axis=1)])


def load_suite(folder: Path, names: list[str] | None) -> Iterator[SuiteTable]:
    for source in load_tables(folder, names):
        if source.task == "classification":
            X, y = source.X, source.y
            table = SuiteTable(source.name, "multiclass", "random", X, y, None, None)
            table.source = source
            yield table


def per_row(table: FieldTable, rows: np.ndarray) -> dict[str, Any]:
    groups = None if table.groups is None else table.groups[rows]
    return {"sample_weight": table.weights_of(rows), "groups": groups}


def fit_peer(name: str, key: Any, table: FieldTable, train: Any, test: Any) -> Any:
    """Return the model, its predictions and its seconds. `key` names the fold for the cache."""
    X, start = table.X, time.process_time()
    if name == "network":
        model = make_ours(table, random_state=0, n_jobs=1)
        model.fit(X.iloc[train], table.y[train], **per_row(table, train))
        seconds = time.process_time() - start
        return model, table.predictions(model, X.iloc[test]), seconds
    X = table.with_dates_as_numbers()
    encoder = make_column_transformer(
        (
            SimpleImputer(strategy="median"),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(
            handle_unknown="ignore", max_categories=100, sparse_output=False
        ),
    )
    seen, y = encoder.fit_transform(X.iloc[train]), table.y
    y = np.unique(y, return_inverse=True)[1] if table.has_classes else y
    if name == "figs":
        from imodels import FIGSClassifier, FIGSRegressor

        kind = FIGSClassifier if table.has_classes else FIGSRegressor
        model = kind(max_rules=12, random_state=0)
    elif table.has_classes:
        model = DecisionTreeClassifier(
            criterion="entropy", max_leaf_nodes=8, random_state=0
        )
    else:
        model = DecisionTreeRegressor(max_leaf_nodes=8, random_state=0)
    model.fit(seen, y[train], sample_weight=table.weights_of(train))
    seconds = time.process_time() - start
    return None, table.predictions(model, encoder.transform(X.iloc[test])), seconds


def measure(method: str, table: FieldTable, peer: Any, seed: int) -> pd.Series:
    """Return a method's mean error, CPU seconds and conditions over a table's folds."""
    form, *options = method.split("-")
    results = []
    for fold, (train, test) in enumerate(table.folds()):
        name, size = "network" if options else form, np.nan
        network, predicted, seconds = peer(name, (table.name, fold), table, train, test)
        if options:
            limit = options[0] if options[0] == "auto" else int(options[0])
            X, y, given = table.X.iloc[train], table.y[train], per_row(table, train)
            with ExitStack() as patches:
                for target, value in (
                    ABLATIONS[options[1]] if options[1:] else {}
                ).items():
                    patches.enter_context(patch(f"sktransfer.rules.{target}", value))
                start = time.process_time()
                rules = extract_rules(
                    network, X, y, limit, form=form, random_state=seed, **given
                )
            seconds, size = time.process_time() - start, rules.n_conditions
            predicted = table.predictions(rules, table.X.iloc[test])
        results.append((table.error(test, predicted), seconds, size))
    return pd.DataFrame(results, columns=["error", "seconds", "conditions"]).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--suite", action="store_true", help="in place of the field")
    parser.add_argument("--tables", nargs="+", help="names; by default all")
    parser.add_argument("--tasks", nargs="+", help="such as binary or regression")
    parser.add_argument(
        "--methods",
        nargs="+",
        default=["tree", "list-12", "sum-12"],
        help="errors and times are divided by those of the first",
    )
    parser.add_argument(
        "--seeds", nargs="+", type=int, default=[0], help="of extraction"
    )
    parser.add_argument(
        "--cache", metavar="FOLDER", help="keeps the peers and networks"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # The peers raise many.
    peer = Memory(arguments.cache, verbose=0).cache(
        fit_peer, ignore=["table", "train", "test"]
    )
    for form in ("list", "sum"):  # The first call loads or compiles the kernels.
        (iris,) = load_suite(arguments.data, ["iris"])
        network = make_ours(iris).fit(iris.X, iris.y)
        extract_rules(network, iris.X, iris.y, form=form)

    results = {}
    for table in (load_suite if arguments.suite else load_field)(
        arguments.data, arguments.tables
    ):
        if arguments.tasks and table.task not in arguments.tasks:
            continue
        runs = [
            pd.DataFrame(
                [measure(method, table, peer, seed) for seed in arguments.seeds]
            ).mean()
            for method in arguments.methods
        ]
        found = pd.DataFrame(runs, arguments.methods)
        found[["error", "seconds"]] /= found.iloc[0][["error", "seconds"]]
        results[table.task, table.name] = found.unstack()
        print(f"{table.name:18}", *(f"{v:7.3f}" for v in found.unstack()), flush=True)
    frame = pd.DataFrame(results).T
    for name in ("error", "seconds"):
        ratios = frame[name]
        overall = ratios.agg([gmean, "median", "max"])
        summary = pd.concat([ratios.groupby(level=0).agg(gmean), overall])
        print(f"\n{name}\n{summary.round(3).to_string()}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
