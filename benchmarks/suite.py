"""Error and CPU time of an estimator at its defaults, beside its peers, on one thread."""

import time
import warnings

import numpy as np
import pandas as pd
from protocol import (
    PEERS,
    Table,
    geometric_means,
    load_tables,
    make_ours,
    make_peer,
    other_tables,
    table_parser,
)
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits


def measure(model: BaseEstimator, table: Table) -> pd.Series:
    """Return the mean error, log loss and fit time over a table's folds."""
    results = []
    for train, test in table.folds():
        start = time.process_time()
        fitted = clone(model).fit(table.X.iloc[train], table.y[train])
        seconds, X = time.process_time() - start, table.X.iloc[test]
        loss = np.nan
        if hasattr(fitted, "predict_proba"):
            loss = log_loss(
                table.y[test], fitted.predict_proba(X), labels=fitted.classes_
            )
        results.append((table.error(test, fitted.predict(X)), loss, seconds))
    return pd.DataFrame(results, columns=["error", "log loss", "seconds"]).mean()


def main() -> None:
    parser = table_parser(__doc__)
    parser.add_argument(
        "--models",
        nargs="+",
        default=["BiradialRBF"],
        help="such as quick, TAMLP or FSM",
    )
    parser.add_argument("--catboost", action="store_true", help="report it too")
    parser.add_argument("--others", action="store_true", help="in place of the suite")
    parser.add_argument("--save", help="a CSV file for every measurement")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # The peers' defaults raise it.
    tables = load_tables(arguments.data, arguments.tables)
    if arguments.others:
        tables = other_tables(arguments.data)
    peers = [*PEERS, "CatBoost"] if arguments.catboost else PEERS

    results, compiled = {}, set()
    for table in tables:
        models = {f: make_ours(f, table.task, arguments.seed) for f in arguments.models}
        models = {family: model for family, model in models.items() if model}
        for family in models.keys() - compiled:
            start = time.process_time()
            clone(models[family]).fit(table.X[::9], table.y[::9]).predict(table.X[:1])
            print(f"{family}: first call, {time.process_time() - start:.1f} s")
            compiled.add(family)
        models |= {name: make_peer(name, table.task, arguments.seed) for name in peers}
        for name, model in models.items():
            results[table.task, table.name, name] = measure(model, table)
    frame = pd.DataFrame(results).T.rename_axis(["task", "table", "model"])
    if arguments.save:
        frame.to_csv(arguments.save)

    errors, losses, seconds = (frame[name].unstack() for name in frame)
    scores = errors.div(errors[list(PEERS)].min(axis=1), axis=0)
    for title, shown in {
        "Error over the best scikit-learn peer's": scores,
        "Score": geometric_means(scores),
        "Log loss": geometric_means(losses).dropna(how="all"),
        "Fit time over the MLP's": geometric_means(seconds.div(seconds["MLP"], axis=0)),
    }.items():
        print(f"\n{title}\n{shown.round(3).to_string()}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
