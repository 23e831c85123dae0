"""CPU time of a fit on tables of awkward shapes, over the MLP's, on one thread.

With --data, also each named transfer's time over the default's, on the first fold of
some tables of the suite or of the field.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import field
import numpy as np
import pandas as pd
from protocol import load_tables, make_ours, make_peer
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_friedman1, make_regression
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from sktransfer.transfer import available_transfers


def categories() -> tuple[Any, np.ndarray]:
    rng = np.random.default_rng(0)
    codes = rng.integers(1000, size=(5000, 20))
    y = rng.normal(size=(1000, 20))[codes, np.arange(20)][:, :3].sum(axis=1)
    return np.char.add("c", codes.astype(str)), y


SHAPES = {
    "1,000 by 1,000": (
        "regression",
        lambda: make_friedman1(1000, 1000, random_state=0),
    ),
    "150 rows": (
        "classification",
        lambda: make_blobs(150, 4, cluster_std=4, random_state=0),
    ),
    "500 classes": (
        "classification",
        lambda: make_blobs(5000, 20, centers=500, random_state=0),
    ),
    "100 outputs": (
        "regression",
        lambda: make_regression(5000, 20, n_targets=100, random_state=0),
    ),
    "20 categories of 1,000 levels": ("regression", categories),
}


def seconds(model: Any, X: pd.DataFrame, y: np.ndarray, **per_row: Any) -> float:
    """Return a fit's CPU time, after a small fit that loads the kernels."""
    model.fit(X[:60], y[:60])
    start = time.process_time()
    model.fit(X, y, **per_row)
    return time.process_time() - start


def compare_transfers(folder: Path, names: list[str], transfers: list[str]) -> None:
    in_field = pd.read_csv(folder / "field" / "index.csv")["name"].tolist()
    fits = []
    for name in names:
        if name in in_field:
            (table,) = field.load_field(folder, [name])
            model = field.make_ours(table, random_state=0)
            given = {"sample_weight": table.weights, "groups": table.groups}
        else:
            (table,) = load_tables(folder, [name])
            model, given = make_ours("BiradialRBF", table.task, 0), {}
        rows = np.random.default_rng(0).permutation(next(table.folds())[0])
        given = {key: v[rows] for key, v in given.items() if v is not None}
        fits.append((model, table.X.iloc[rows], table.y[rows], given))

    def times(transfer: str) -> np.ndarray:
        options = {"transfer": transfer, "n_jobs": 1}
        return np.array(
            [seconds(clone(m).set_params(**options), X, y, **v) for m, X, y, v in fits]
        )

    default = times("auto")
    print(f"{'':24}", *names)
    print(f"{'the default, in seconds':24}", *default.round(1))
    for name in transfers:
        print(f"{name:24}", *(times(name) / default).round(1), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--tables", nargs="+", default=["pima", "abalone", "heloc"])
    parser.add_argument("--transfers", nargs="+", default=available_transfers())
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    if arguments.data is None:
        for name, (task, make) in SHAPES.items():
            X, y = make()
            X = pd.DataFrame(X).add_prefix("x")
            models = make_ours("BiradialRBF", task, 0), make_peer("MLP", task, 0)
            ours, peer = (seconds(model, X, y) for model in models)
            print(
                f"{name:30} {ours:6.2f} s, {ours / peer:.2f} of the MLP's", flush=True
            )
        return
    compare_transfers(arguments.data, arguments.tables, arguments.transfers)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
