"""The default networks on a million rows, as each size grows tenfold, on two threads,
in a new process, and on Ctrl-C."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from calls import make_problem, seconds
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

import sktransfer
from sktransfer import BiradialRBFClassifier, BiradialRBFRegressor

SCRIPT = """
from sklearn.datasets import load_iris
from {} as Model
X, y = load_iris(return_X_y=True)
Model(random_state=0).fit(X, y).predict(X)
"""


def resident_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(field))


def fit_a_million(model: BaseEstimator) -> str:
    """Fit in this process, which must be new, and give time, error and peak memory."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    clone(model).fit(*make_problem(model, 200, 20))  # Loads the kernels.
    imports = resident_bytes("VmRSS")
    X, y = make_problem(model, 1_000_000, 20)
    taken = seconds(partial(model.fit, X, y))
    memory = (resident_bytes("VmHWM") - imports) / X.nbytes
    X, y = make_problem(model, 100_000, 20, seed=1)
    misses = model.predict(X) - y
    error = np.mean(misses != 0) if is_classifier(model) else np.mean(misses**2) ** 0.5
    return f"{taken:.1f} s, error {error:.4f}, peak {memory:.2f} times X, X included"


def million() -> None:
    for kind in (
        BiradialRBFClassifier,
        MLPClassifier,
        BiradialRBFRegressor,
        MLPRegressor,
    ):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            result = process.submit(fit_a_million, kind(random_state=0)).result()
        print(f"{kind.__name__}: {result}")


def fit_time(
    model: BaseEstimator, n_rows: int, n_features: int, **options: int
) -> float:
    X, y = make_problem(model, n_rows, n_features)
    return seconds(partial(clone(model).set_params(**options).fit, X, y))


def growth(fits: list[Callable[[], float]]) -> np.ndarray:
    """Return each fit's time over the one before, as the median of five rounds.

    A shared machine's speed drifts, so each round times all the fits in turn.
    """
    times = np.array([[fit() for fit in fits] for _ in range(5)])
    return np.median(times[:, 1:] / times[:, :-1], axis=0).round(2)


def tenfold() -> None:
    def fit(*shape: int, **options: int) -> Callable[[], float]:
        model = BiradialRBFRegressor(random_state=0)
        return partial(fit_time, model, *shape, **options)

    for n_units in (30, 300):  # Compiles.
        fit(200, 20, n_units=n_units)()
    for name, fits in {
        "rows, 200 to 200,000": [fit(200 * 10**k, 20) for k in range(4)],
        "features, 10 to 1,000": [fit(2000, 10 * 10**k) for k in range(3)],
        "units, 30 to 3,000": [fit(2000, 20, n_units=30 * 10**k) for k in range(3)],
    }.items():
        print(f"Ten times the {name}:", growth(fits))


def threads() -> None:
    for model in (BiradialRBFClassifier(), BiradialRBFRegressor()):
        fit_time(model, 200, 20)
        for n_rows in (20_000, 200_000):
            fit = partial(fit_time, model, n_rows, 20, random_state=0)
            (gain,) = growth([partial(fit, n_jobs=k) for k in (2, 1)])
            print(f"{model} on {n_rows:,} rows: two threads give {gain}")


def process() -> None:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}

        def run(source: str) -> None:
            command = [sys.executable, "-W", "ignore", "-c", SCRIPT.format(source)]
            subprocess.run(command, env=environment, check=True)

        ours = partial(run, "sktransfer import BiradialRBFClassifier")
        first, later = seconds(ours), seconds(ours, 12)
        mlp = seconds(partial(run, "sklearn.neural_network import MLPClassifier"), 8)
    print(
        f"A process on iris: the MLP's takes {mlp:.2f} s; ours {later / mlp:.2f} times"
    )
    print(f"as long, and on the first run {first / mlp:.1f} times")


def interrupt() -> None:
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for name in sktransfer.__all__:
        model, lags = getattr(sktransfer, name)(), []
        fit_time(model, 200, 20)
        X, y = make_problem(model, 1_000_000, 20)
        for delay in (0.5, 2, 4):
            start = time.perf_counter()
            signal.setitimer(signal.ITIMER_REAL, delay)
            try:
                model.fit(X, y)
            except KeyboardInterrupt:
                lags.append(time.perf_counter() - start - delay)
            signal.setitimer(signal.ITIMER_REAL, 0)
        print(f"{name} on a million rows stops within {max(lags):.2f} s of Ctrl-C")


def main() -> None:
    parts = {
        part.__name__: part for part in (million, tenfold, threads, process, interrupt)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
