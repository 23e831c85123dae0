"""IncNet on streams, each row predicted and then learned, beside other online learners.

A table is shuffled and cut to its first 4,000 rows, and a series is read in order with
12 lags. With --real, whole streams are read in their own order, with a date turned into
its month, hour, weekday and days elapsed. The error is over the second half. The peers get
the rows imputed, one-hot encoded (a category's 20 commonest levels, in the real streams)
and standardised, and the target standardised, all with hindsight. IncNet gets the raw rows.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import Table, geometric_means, load_tables, make_encoder, table_parser
from scipy.stats import gmean
from sklearn.neural_network import MLPClassifier, MLPRegressor

from sktransfer import IncNetClassifier, IncNetRegressor

N_ROWS, N_LAGS = 4000, 12
PEERS, RIVERS = ["ARF", "KNN", "MLP"], ["ARF", "KNN", "Tree", "Linear"]
# Each real stream's folder, task and column of dates.
REAL = {
    "weather": ("streams", "classification", None),
    "bike_dated": ("field", "regression", "date"),
    "flights": ("field", "classification", "time_hour"),
}


def one_by_one(model, X, y, **options) -> np.ndarray:
    """Return the predictions for the second half, each made before its row is learned."""
    predictions = []
    for k in range(len(y)):
        if k:
            predictions.append(model.predict(X[k : k + 1])[0])
        model.partial_fit(X[k : k + 1], y[k : k + 1], **({} if k else options))
    return np.array(predictions[len(y) // 2 - 1 :])


def incnet(table: Table, seed: int) -> np.ndarray:
    X, y = table.X.to_numpy(), table.y
    if table.task == "classification":
        return one_by_one(
            IncNetClassifier(random_state=seed), X, y, classes=np.unique(y)
        )
    return one_by_one(IncNetRegressor(random_state=seed), X, y)


def peer(
    name: str, table: Table, seed: int, max_levels: int | None = None
) -> np.ndarray:
    from river import forest, linear_model, neighbors, tree

    encoder = make_encoder().set_params(remainder__max_categories=max_levels)
    X, is_classes = encoder.fit_transform(table.X), table.task == "classification"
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
        linear = "LogisticRegression" if is_classes else "LinearRegression"
        model = {
            "ARF": getattr(forest, "ARF" + kind)(seed=seed),
            "KNN": getattr(neighbors, "KNN" + kind)(),
            "Tree": getattr(tree, "HoeffdingAdaptiveTree" + kind)(seed=seed),
            "Linear": getattr(linear_model, linear)(),
        }[name]
        found = []
        for k, (values, target) in enumerate(zip(X.tolist(), y.tolist(), strict=True)):
            row = dict(enumerate(values))
            if k >= len(y) // 2:
                found.append(model.predict_one(row))
            model.learn_one(row, target)
    found = np.array(found)
    return (
        classes[found.astype(int)]
        if is_classes
        else found * table.y.std() + table.y.mean()
    )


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


def load_real_streams(folder: Path, names: list[str] | None) -> list[Table]:
    streams = []
    for name in names or REAL:
        place, task, dates = REAL[name]
        X = pd.read_csv(folder / place / f"{name}.csv.gz")
        y = X.pop("target").to_numpy()
        if dates:
            when = pd.to_datetime(X.pop(dates))
            parts = {
                part: getattr(when.dt, part)
                for part in ("month", "hour", "day_of_week")
            }
            X = X.assign(**parts, days=(when - when[0]) / pd.Timedelta(days=1))
        streams.append(Table(name, task, X, y))
    return streams


def rows_a_second(table: Table) -> dict[str, float]:
    """Time learning alone, and predicting and learning each row, on one float array."""
    from river.forest import ARFClassifier, ARFRegressor

    X, y = make_encoder().fit_transform(table.X), table.y
    if table.task == "classification":
        ours = IncNetClassifier
        forest = ARFClassifier
        options = {"classes": np.unique(y)}
    else:
        ours, forest, options = IncNetRegressor, ARFRegressor, {}
        y = (y - y.mean()) / y.std()
    rows = [dict(enumerate(values)) for values in X.tolist()]
    one_by_one(ours(), X[:300], y[:300], **options)  # Compiles.
    arf, spent = forest(seed=0), {"ARF, predicting": 0.0, "ARF, learning": 0.0}
    for row, target in zip(rows, y.tolist(), strict=True):
        spent["ARF, predicting"] += seconds(arf.predict_one, row)
        spent["ARF, learning"] += seconds(arf.learn_one, row, target)
    spent["ARF, by row"] = spent.pop("ARF, predicting") + spent["ARF, learning"]
    spent["IncNet, one batch"] = seconds(
        ours(random_state=0).partial_fit, X, y, **options
    )
    spent["IncNet, by row"] = seconds(one_by_one, ours(random_state=0), X, y, **options)
    return {name: len(y) / total for name, total in spent.items()}


def seconds(function, *args, **options) -> float:
    start = time.process_time()
    function(*args, **options)
    return time.process_time() - start


def main() -> None:
    parser = table_parser(__doc__)
    parser.add_argument("--real", action="store_true", help="use the real streams")
    parser.add_argument("--speed", action="store_true", help="time instead")
    parser.add_argument("--peers", nargs="*", choices={*PEERS, *RIVERS})
    arguments = parser.parse_args()
    load = load_real_streams if arguments.real else load_streams
    streams = load(arguments.data, arguments.tables)
    if arguments.speed:
        speeds = pd.DataFrame({table.name: rows_a_second(table) for table in streams})
        print(speeds.assign(mean=gmean(speeds, axis=1)).round().to_string())
        return
    peers, max_levels = (RIVERS, 20) if arguments.real else (PEERS, None)
    peers, results = peers if arguments.peers is None else arguments.peers, {}
    for table in streams:
        half = len(table.y) // 2
        found = {name: peer(name, table, arguments.seed, max_levels) for name in peers}
        found["last target"] = table.y[half - 1 : -1]
        found["IncNet"] = incnet(table, arguments.seed)
        results[table.task, table.name] = {
            name: table.error(slice(half, None), predictions)
            for name, predictions in found.items()
        }
    errors = pd.DataFrame(results).T.rename_axis(["task", "table"])
    print(errors.round(4).to_string())
    if peers:
        ratios = errors.div(errors[peers].min(axis=1), axis=0)
        print("\nError over the best peer's")
        print(
            geometric_means(ratios).round(3),
            "\nIncNet on all:",
            gmean(ratios["IncNet"]),
        )


if __name__ == "__main__":
    main()
