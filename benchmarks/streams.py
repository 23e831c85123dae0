"""IncNet on streams, each row predicted and then learned, beside other online learners.

A table is shuffled and cut to its first 4,000 rows, and a series is read in order with
12 lags. The error is over the second half. The peers get the rows imputed, one-hot
encoded and standardised, and the target standardised, all with hindsight. IncNet gets
the raw rows.
"""

import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import Table, geometric_means, load_tables, make_encoder, table_parser
from scipy.stats import gmean
from sklearn.neural_network import MLPClassifier, MLPRegressor

from sktransfer import IncNetClassifier, IncNetRegressor
from sktransfer.datasets import make_hermite

N_ROWS, N_LAGS = 4000, 12
PEERS = ["ARF", "KNN", "MLP"]


def one_by_one(model, X, y, **options) -> np.ndarray:
    """Return the predictions for the second half, each made before its row is learned."""
    predictions = []
    for k in range(len(y)):
        if k:
            predictions.append(model.predict(X[k : k + 1])[0])
        model.partial_fit(X[k : k + 1], y[k : k + 1], **options)
    return np.array(predictions[len(y) // 2 - 1 :])


def incnet(table: Table, seed: int) -> np.ndarray:
    X, y = table.X.to_numpy(), table.y
    if table.task == "classification":
        return one_by_one(
            IncNetClassifier(random_state=seed), X, y, classes=np.unique(y)
        )
    return one_by_one(IncNetRegressor(random_state=seed), X, y)


def peer(name: str, table: Table, seed: int) -> np.ndarray:
    from river import forest, neighbors

    X, is_classes = (
        make_encoder().fit_transform(table.X),
        table.task == "classification",
    )
    if is_classes:
        classes, y = np.unique(table.y, return_inverse=True)
    else:
        y = (table.y - table.y.mean()) / table.y.std()
    if name == "MLP":
        model = (MLPClassifier if is_classes else MLPRegressor)(random_state=seed)
        found = one_by_one(
            model, X, y, **({"classes": np.unique(y)} if is_classes else {})
        )
    else:
        kind = "Classifier" if is_classes else "Regressor"
        is_forest = name == "ARF"
        options = {"seed": seed} if is_forest else {}
        model = getattr(forest if is_forest else neighbors, name + kind)(**options)
        found = []
        for k, (values, target) in enumerate(zip(X.tolist(), y.tolist(), strict=True)):
            row = dict(enumerate(values))
            if k >= len(y) // 2:
                found.append(model.predict_one(row))
            model.learn_one(row, target)
    found = np.array(found)
    return classes[found] if is_classes else found * table.y.std() + table.y.mean()


def load_streams(folder: Path, names: list[str] | None) -> list[Table]:
    streams = []
    for table in load_tables(folder, names):
        if table.task == "series":
            lagged = np.lib.stride_tricks.sliding_window_view(
                table.y.astype(float), N_LAGS + 1
            )
            X, y = pd.DataFrame(lagged[:N_ROWS, :-1]), lagged[:N_ROWS, -1]
        else:
            rows = np.random.default_rng(0).permutation(len(table.y))[:N_ROWS]
            X, y = table.X.iloc[rows], table.y[rows]
        streams.append(Table(table.name, table.task, X, y))
    return streams


def rows_a_second(table: Table) -> dict[str, float]:
    """Time learning alone, and predicting and learning each row, on one float array."""
    from river.forest import ARFRegressor

    X = make_encoder().fit_transform(table.X)
    y = (table.y - table.y.mean()) / table.y.std()
    rows = [dict(enumerate(values)) for values in X.tolist()]
    forest = ARFRegressor(seed=0)
    runs = {
        "IncNet, one batch": lambda: IncNetRegressor(random_state=0).partial_fit(X, y),
        "ARF, learning": lambda: list(map(forest.learn_one, rows, y.tolist())),
        "IncNet, by row": lambda: one_by_one(IncNetRegressor(random_state=0), X, y),
        "MLP, by row": lambda: one_by_one(MLPRegressor(random_state=0), X, y),
    }
    return {name: len(y) / timeit.timeit(run, number=1) for name, run in runs.items()}


def main() -> None:
    parser = table_parser(__doc__)
    parser.add_argument("--speed", action="store_true", help="time regressors instead")
    arguments = parser.parse_args()
    streams = load_streams(arguments.data, arguments.tables)
    if arguments.speed:
        one_by_one(IncNetRegressor(), *make_hermite(300))  # Compiles.
        speeds = pd.DataFrame({table.name: rows_a_second(table) for table in streams})
        print(speeds.assign(mean=gmean(speeds, axis=1)).round().to_string())
        return
    results = {}
    for table in streams:
        found = {name: peer(name, table, arguments.seed) for name in PEERS}
        found["IncNet"] = incnet(table, arguments.seed)
        results[table.task, table.name] = {
            name: table.error(slice(len(table.y) // 2, None), predictions)
            for name, predictions in found.items()
        }
    errors = pd.DataFrame(results).T.rename_axis(["task", "table"])
    print(errors.round(3).to_string(), "\n\nError over the best peer's")
    print(geometric_means(errors.div(errors[PEERS].min(axis=1), axis=0)).round(3))


if __name__ == "__main__":
    main()
