"""Regret against plain models, on tables drawn from known laws.

Every size of a law is drawn from a range. Regret is our loss on new rows less the lowest
of a constant's, a linear model's, a random forest's and histogram boosting's, as a share
of the constant's loss.
"""

import argparse
import json
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import dummy, ensemble, linear_model, metrics
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import sktransfer

TASKS = ("numbers", "classes", "counts")
FORMS = ("plain", "discrete", "copies", "survey", "trend")
_NEW_ROWS = 3000


class Law(NamedTuple):
    """Training rows and new rows of one law."""

    task: str
    about: str
    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray | None
    X_new: pd.DataFrame
    y_new: np.ndarray


def draw_law(seed: int, most_rows: int = 5000) -> Law:
    """Return a table whose task, form, sizes and terms all follow from the seed."""
    rng = np.random.default_rng([seed, 1])
    task, form = TASKS[seed % len(TASKS)], FORMS[seed % len(FORMS)]

    def between(low: float, high: float) -> int:
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    n_rows = between(120, most_rows)
    n_columns = between(2, 30)
    n_levels = between(2, 300)
    total = n_rows + _NEW_ROWS
    is_discrete = form == "discrete" or (form != "plain" and rng.random() < 0.5)
    z = rng.normal(size=(total, n_columns))
    z = (
        np.sqrt(1.5) * np.digitize(z, [-0.43, 0.43]) - np.sqrt(1.5)
        if is_discrete
        else z
    )
    popularity = np.arange(1, n_levels + 1) ** -rng.uniform(0, 1.2)
    level = rng.choice(n_levels, total, p=popularity / popularity.sum())
    n_used = rng.integers(1, n_columns + 1)
    terms = {
        "linear": z[:, :n_used] @ rng.normal(size=n_used),
        "curves": np.sin(rng.uniform(1, 3) * z[:, 0]) + (z[:, 1] > rng.uniform(-1, 1)),
        "products": z[:, 0] * z[:, -1],
        "levels": rng.normal(size=n_levels)[level],
        "slopes": rng.normal(size=n_levels)[level] * z[:, 1],
    }
    used = [name for name in terms if rng.random() < 0.5]
    signal = sum(
        (rng.uniform(0.3, 1) * terms[n] / terms[n].std() for n in used), 0 * level
    )
    strength = rng.choice([0, 0.3, 1, 3]) * rng.uniform(0.7, 1.3)
    signal = strength * signal / (signal.std() or 1)

    X = pd.DataFrame(np.round(z / np.sqrt(1.5)) if is_discrete else z).add_prefix("x")
    if rng.random() < 0.5 or {"levels", "slopes"} & {*used}:
        X["level"] = [f"k{k}" for k in level]
    if form == "trend":
        X["time"] = np.r_[rng.uniform(0, 1, n_rows), rng.uniform(1, 1.3, _NEW_ROWS)]
        signal = signal + rng.uniform(-3, 3) * (X["time"].to_numpy() - 0.5)
    y = {
        "numbers": signal + rng.normal(size=total),
        "classes": rng.random(total) < expit(signal - rng.uniform(0, 2)),
        "counts": rng.poisson(
            np.exp(np.minimum(signal / 3, 3) + rng.uniform(-1.5, 1.5))
        ),
    }[task]
    rows = np.arange(n_rows).repeat(
        rng.integers(1, 8, n_rows) if form == "copies" else 1
    )
    weights = np.ceil(between(5, 2000) * rng.lognormal(0, 0.7, n_rows))
    about = (
        f"{task}, {form}, {n_rows} x {X.shape[1]}{' discrete' * is_discrete}, "
        f"{n_levels} levels, {'+'.join(used)} x {strength:.1f}"
    )
    return Law(
        task,
        about,
        X.iloc[rows],
        y[rows],
        weights if form == "survey" else None,
        X[n_rows:],
        y[n_rows:],
    )


def loss(law: Law, model: Any, X: Any, X_new: Any) -> float:
    """Fit a model, and return its squared error, log loss or deviance on the new rows."""
    weights = None if law.weights is None else law.weights / law.weights.mean()
    is_ours = X is law.X
    model.fit(X, law.y, sample_weight=law.weights if is_ours else weights)
    if law.task == "classes":
        return metrics.log_loss(
            law.y_new, model.predict_proba(X_new)[:, 1].clip(1e-4, 1 - 1e-4)
        )
    if law.task == "counts":
        return metrics.mean_poisson_deviance(law.y_new, model.predict(X_new).clip(1e-3))
    return metrics.mean_squared_error(law.y_new, model.predict(X_new))


def peer_losses(law: Law) -> dict[str, float]:
    """Return each plain model's loss."""
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    X, X_new = encoder.fit_transform(law.X), encoder.transform(law.X_new)
    kind = "Classifier" if law.task == "classes" else "Regressor"
    options = {"loss": "poisson"} if law.task == "counts" else {}
    linear = {
        "numbers": linear_model.RidgeCV(np.logspace(-3, 4, 15)),
        "classes": linear_model.LogisticRegressionCV(
            Cs=np.logspace(-3, 2, 6), cv=3, scoring="neg_log_loss"
        ),
        "counts": linear_model.PoissonRegressor(alpha=30 / len(X)),
    }[law.task]
    peers = {
        "constant": getattr(dummy, f"Dummy{kind}")(),
        "linear": linear,
        "forest": getattr(ensemble, f"RandomForest{kind}")(50, random_state=0),
        "boosting": getattr(ensemble, f"HistGradientBoosting{kind}")(
            random_state=0, **options
        ),
    }
    with warnings.catch_warnings(action="ignore"):  # The peers' defaults raise some.
        return {name: loss(law, peer, X, X_new) for name, peer in peers.items()}


def regret(
    law: Law, peers: dict[str, float], family: str = "BiradialRBF", **options: Any
) -> float:
    """Return what a user loses with our estimator, given the peers' losses."""
    options |= {"loss": "poisson"} if law.task == "counts" else {}
    kind = "Classifier" if law.task == "classes" else "Regressor"
    model = getattr(sktransfer, family + kind)(**{"random_state": 0} | options)
    return (loss(law, model, law.X, law.X_new) - min(peers.values())) / peers[
        "constant"
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first law's seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--family", default="BiradialRBF")
    parser.add_argument("--options", type=json.loads, default={}, help="ours, as JSON")
    arguments = parser.parse_args()
    found = []
    for seed in range(arguments.first, arguments.first + arguments.count):
        law = draw_law(seed)
        found.append(
            regret(law, peer_losses(law), arguments.family, **arguments.options)
        )
        print(f"{seed:4} {found[-1]:+.4f}  {law.about}", flush=True)
    n_over, mean, worst = sum(r > 0.05 for r in found), np.mean(found), max(found)
    print(f"{n_over} of {len(found)} over 0.05; mean {mean:+.4f}, worst {worst:+.3f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
