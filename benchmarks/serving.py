"""Exported models on the field tables: their agreement with `predict`, and their speed.

Everything runs on one thread. Times are in microseconds a row, and a process's in seconds.
"""

import argparse
import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from field import DATES, FieldTable, load_field, make_catboost, make_lightgbm, make_ours
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from sktransfer.export import to_onnx

BATCH_ROWS = 2000
# Each of these loads FOLDER/model, and scores the pickled row in FOLDER/row.
ONNX_PROCESS = """
import pickle, sys, onnxruntime
row = pickle.load(open(sys.argv[1] + "/row", "rb"))
onnxruntime.InferenceSession(sys.argv[1] + "/model").run(None, row)
"""
LIGHTGBM_PROCESS = """
import pickle, sys, lightgbm
row = pickle.load(open(sys.argv[1] + "/row", "rb"))
lightgbm.Booster(model_file=sys.argv[1] + "/model").predict(row)
"""


def as_inputs(session: Any, X: pd.DataFrame, date: str | None) -> dict[str, np.ndarray]:
    """Return a frame as the graph takes it."""
    if date:
        when = pd.to_datetime(X[date]).dt.tz_localize(None)
        X = X.assign(**{date: (when - pd.Timestamp(0)).dt.total_seconds()})
    return {
        given.name: X[[given.name]].fillna("").to_numpy(object)
        if given.type == "tensor(string)"
        # A column that was empty in training takes doubles, whatever it holds later.
        else pd.to_numeric(X[given.name], errors="coerce").to_numpy(float)[:, None]
        for given in session.get_inputs()
    }


def spoiled(X: pd.DataFrame, session: Any) -> pd.DataFrame:
    """Return a frame with 5% of its cells missing, and 5% of its levels unseen."""
    draws = pd.DataFrame(np.random.default_rng(0).random(X.shape), X.index, X.columns)
    text = [x.name for x in session.get_inputs() if x.type == "tensor(string)"]
    X = X.assign(**{name: X[name].mask(draws[name] > 0.95, "unseen") for name in text})
    return X.mask(draws < 0.05)


def least_seconds(calls: dict[str, Callable[[], Any]], repeats: int) -> pd.Series:
    """Return each call's least mean time in five rounds, in which the calls take turns."""
    rounds = []
    for _ in range(5):
        rounds.append({})
        for name, call in calls.items():
            start = time.process_time()
            for _ in range(repeats):
                call()
            rounds[-1][name] = (time.process_time() - start) / repeats
    return pd.DataFrame(rounds).min()


def process_seconds(program: str, model: bytes, row: Any) -> float:
    """Return the shorter of two runs of a program that scores one row."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model").write_bytes(model)
        Path(folder, "row").write_bytes(pickle.dumps(row))
        times = []
        for _ in range(2):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", program, folder], check=True)
            times.append(time.perf_counter() - start)
    return min(times)


def measure(table: FieldTable, arguments: argparse.Namespace) -> dict[str, float]:
    train, test = next(table.folds())
    train = np.sort(np.random.default_rng(0).permutation(train)[: arguments.rows])
    ours = make_ours(table, n_jobs=1, random_state=0, **arguments.options)
    ours.fit(table.X.iloc[train], table.y[train], table.weights_of(train))
    exported = to_onnx(ours)
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    date, trees = DATES.get(table.name), table.for_trees()

    X = spoiled(table.X.iloc[test[:BATCH_ROWS]], session)
    gaps = session.run(None, as_inputs(session, X, date))[-1].squeeze()
    gaps -= table.predictions(ours, X)
    found = {
        "difference": abs(gaps).max() / (1 if table.has_classes else table.y.std())
    }

    peers = {"LightGBM": make_lightgbm(table)}
    if arguments.catboost:
        peers["CatBoost"] = make_catboost(table)
    for peer in peers.values():
        peer.fit(
            trees.iloc[train], table.y[train], sample_weight=table.weights_of(train)
        )
    sizes = {"row": (test[:1], 20), "batch": (np.resize(test, BATCH_ROWS), 1)}
    for size, (rows, repeats) in sizes.items():
        X = table.X.iloc[rows]
        calls = {
            "ONNX": partial(session.run, None, as_inputs(session, X, date)),
            "Python": partial(ours.predict, X),
        } | {name: partial(p.predict, trees.iloc[rows]) for name, p in peers.items()}
        if arguments.catboost:
            calls["CatBoost"] = partial(calls["CatBoost"], thread_count=1)
        times = 1e6 * least_seconds(calls, repeats) / len(rows)
        found |= times.add_prefix(f"{size} ").to_dict()
    if arguments.processes:
        row = as_inputs(session, table.X.iloc[:1], date)
        booster = peers["LightGBM"].booster_.model_to_string().encode()
        found["process ONNX"] = process_seconds(
            ONNX_PROCESS, exported.SerializeToString(), row
        )
        found["process LightGBM"] = process_seconds(
            LIGHTGBM_PROCESS, booster, trees.iloc[:1]
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--tables", nargs="+", help="names; by default all")
    parser.add_argument("--rows", type=int, help="to train on; by default all")
    parser.add_argument("--options", type=json.loads, default={}, help="ours, as JSON")
    parser.add_argument("--catboost", action="store_true", help="time it too")
    parser.add_argument("--processes", action="store_true", help="time a new process")
    arguments = parser.parse_args()
    results = {}
    for table in load_field(arguments.data, arguments.tables):
        results[table.name] = row = measure(table, arguments)
        if len(results) == 1:
            print(" " * 18, *(f"{name:>16}" for name in row))
        print(f"{table.name:18}", *(f"{v:16.4g}" for v in row.values()), flush=True)
    found = pd.DataFrame(results).T
    ratios = pd.DataFrame(
        {
            name: found[name] / found[f"{name.split()[0]} LightGBM"]
            for name in found.columns[1:]
            if "LightGBM" not in name
        }
    )
    print("\nOver LightGBM's time")
    print(pd.concat([ratios, ratios.agg([gmean, "max"])]).round(2).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
