"""The default networks on a million rows, on many categories, as each size grows tenfold,
on two threads, and on Ctrl-C."""

import argparse
import signal
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from calls import make_problem, seconds
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

import sktransfer
from sktransfer import BiradialRBFClassifier, BiradialRBFRegressor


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


def fit_categories(model: BaseEstimator) -> str:
    """Fit 200,000 rows of 80 categories in this process, which must be new."""
    rng = np.random.default_rng(0)
    codes = rng.integers(32, size=(80, 220_000), dtype=np.int8)
    truth = sum(rng.normal(size=32)[own] for own in codes[:40]) / 40**0.5
    y = truth + rng.normal(size=len(truth))
    levels = [f"k{k}" for k in range(32)]
    X = pd.DataFrame(
        {f"x{j}": pd.Categorical.from_codes(c, levels) for j, c in enumerate(codes)}
    )
    clone(model).fit(X[:500], y[:500])  # Loads the kernels.
    taken = seconds(partial(model.fit, X[:200_000], y[:200_000]))
    peak, score = (
        resident_bytes("VmHWM") / 1e9,
        model.score(X[200_000:], truth[200_000:]),
    )
    return f"{taken:.1f} s, a process of {peak:.2f} GB, R2 of the true law {score:.3f}"


def categories() -> None:
    from lightgbm import LGBMRegressor

    ours = BiradialRBFRegressor(effort="quick", random_state=0)
    for model in (ours, LGBMRegressor(verbose=-1)):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            result = process.submit(fit_categories, model).result()
        print(f"{type(model).__name__}: {result}")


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
        part.__name__: part
        for part in (million, categories, tenfold, threads, interrupt)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
