"""IncNet on the reference problems, on long streams, and its intervals."""

import pickle

import numpy as np
from paper import SEEDS, sugeno_error
from protocol import load_tables, table_parser
from scipy.stats import norm
from sklearn.metrics import root_mean_squared_error

from sktransfer import IncNetRegressor
from sktransfer.datasets import make_hermite, make_mackey_glass


def reference_problems() -> None:
    print("Medians of five seeds, with max_units=11")
    # 19 passes over 216 rows are about the paper's 4,000 updates.
    for transfer, max_iter in [
        ("biradial", "auto"),
        ("rotated_biradial", "auto"),
        ("biradial", 19),
        ("gaussian", 19),
    ]:
        options = {"max_units": 11, "max_iter": max_iter}
        errors = [
            sugeno_error(IncNetRegressor(transfer, random_state=seed, **options), seed)
            for seed in SEEDS
        ]
        print(f"Sugeno, {transfer}, max_iter={max_iter}: {np.median(errors):.3f}%")
    X, y = make_mackey_glass()
    for name, train, test in [
        ("Mackey-Glass", (X[:500], y[:500]), (X[500:], y[500:])),
        ("Hermite", make_hermite(40, random_state=0), make_hermite(random_state=1)),
    ]:
        models = [
            IncNetRegressor(max_units=11, random_state=s).fit(*train) for s in SEEDS
        ]
        errors = [root_mean_squared_error(test[1], m.predict(test[0])) for m in models]
        print(f"{name}: RMSE {np.median(errors):.4f}")
    # Most of Hermite's error lies in the gaps between its few points, which vary by draw.
    X, y = make_hermite(random_state=100)
    models = [
        IncNetRegressor(max_units=11, random_state=s).fit(
            *make_hermite(40, random_state=s)
        )
        for s in range(20)
    ]
    errors = [root_mean_squared_error(y, m.predict(X)) for m in models]
    print(f"Hermite, 20 draws of the points: RMSE {np.median(errors):.4f}")


def long_streams(n_updates: int) -> None:
    rng = np.random.default_rng(0)
    model = IncNetRegressor(random_state=0)
    model.partial_fit(rng.normal(size=(100_000, 4)), rng.normal(size=100_000))
    print(f"100,000 rows of noise: {model.n_units_} units")
    model = IncNetRegressor(random_state=0)
    for part in range(10):
        X = rng.uniform(-2, 2, (n_updates // 10, 2))
        y = np.sin(2 * X[:, 0]) * X[:, 1] + 0.1 * rng.normal(size=len(X))
        model.partial_fit(X, y)
        if part in (0, 9):
            error, size = model.history_["error"][-1], len(pickle.dumps(model))
            print(f"{(part + 1) * len(X):,} updates: RMSE {error:.3f}, {size:,} bytes")


def intervals(tables, seed: int) -> None:
    coverages = {}
    for table in tables:
        train, test = next(table.folds())
        rows = np.random.default_rng(0).permutation(train)[:4000]
        X, y = table.X.iloc[rows], table.y[rows]
        streamed = IncNetRegressor(random_state=seed).partial_fit(X, y)
        models = streamed, IncNetRegressor(random_state=seed).fit(X, y)
        predictions = [m.predict(table.X.iloc[test], return_std=True) for m in models]
        coverages[table.name] = [
            np.mean(abs(table.y[test] - mean) <= norm.ppf(0.95) * std)
            for mean, std in predictions
        ]
    print("90% intervals cover, after partial_fit and after fit:")
    for name, shares in {
        **coverages,
        "mean": np.mean(list(coverages.values()), 0),
    }.items():
        print(f"  {name:20} {shares[0]:.1%} {shares[1]:.1%}")


def main() -> None:
    parser = table_parser(__doc__)
    parser.add_argument("--updates", type=int, default=1_000_000)
    arguments = parser.parse_args()
    reference_problems()
    tables = load_tables(arguments.data, arguments.tables)
    intervals([t for t in tables if t.task == "regression"], arguments.seed)
    long_streams(arguments.updates)


if __name__ == "__main__":
    main()
