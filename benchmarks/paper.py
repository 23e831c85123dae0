"""The paper's two spirals and Sugeno function, as medians over five seeds."""

import numpy as np
from sklearn.base import clone

from sktransfer import (
    BiradialRBFClassifier,
    BiradialRBFRegressor,
    FSMClassifier,
    TAMLPClassifier,
)
from sktransfer.datasets import make_sugeno, make_two_spirals

SEEDS = range(5)
EPOCHS = (10, 30, 100, 300, 1000, 2000)
SPIRAL_MODELS = [
    BiradialRBFClassifier(),
    BiradialRBFClassifier(n_units=50),
    BiradialRBFClassifier("biradial"),
    BiradialRBFClassifier("biradial", n_units=50),
    BiradialRBFClassifier("gaussian"),
    BiradialRBFClassifier("logistic"),
    FSMClassifier(),
    TAMLPClassifier(),
]


def sugeno_error(model, seed: int) -> float:
    """Fit a model, and return its mean absolute percentage error on the test points."""
    model.fit(*make_sugeno(random_state=seed))
    X, y = make_sugeno(125, low=1.5, high=5.5, random_state=100 + seed)
    return 100 * np.mean(abs(model.predict(X) - y) / y)


def plain_spirals(transfer: str, seed: int) -> list[float]:
    """Return the summed squared error by epoch, and the accuracy between the points.

    As in the paper the output is linear and the error squared. An epoch is an iteration
    of L-BFGS, and one seed gives every function the same k-means centres.
    """
    X, y = make_two_spirals()
    model = BiradialRBFRegressor(
        transfer,
        n_units=100,
        n_networks=1,
        solver="lbfgs",
        alpha=0,
        max_iter=EPOCHS[-1],
        linear_term=False,
        warp_inputs=False,
        random_state=seed,
    ).fit(X, y)
    curve = 2 * len(y) * y.var() * np.array(model.loss_curve_)
    X, y = make_two_spirals(between=True)
    errors = curve[np.minimum(EPOCHS, len(curve)) - 1]
    return [*errors, np.mean((model.predict(X) > 0.5) == y)]


def main() -> None:
    print("Two spirals, 100 plain units: squared error at epochs", EPOCHS)
    for transfer in ("gaussian", "logistic", "biradial"):
        *errors, accuracy = np.median(
            [plain_spirals(transfer, s) for s in SEEDS], axis=0
        )
        print(
            f"{transfer:10}", *(f"{e:8.2g}" for e in errors), f" between {accuracy:.1%}"
        )

    print("Two spirals, right between the points: the median seed, and the worst")
    for model in SPIRAL_MODELS:
        accuracies = [
            clone(model)
            .set_params(random_state=seed)
            .fit(*make_two_spirals())
            .score(*make_two_spirals(between=True))
            for seed in SEEDS
        ]
        print(f"{model}: {np.median(accuracies):.1%}, {min(accuracies):.1%}")
    errors = [
        sugeno_error(BiradialRBFRegressor(n_units=11, random_state=seed), seed)
        for seed in SEEDS
    ]
    print(f"Sugeno, n_units=11: {np.median(errors):.3f}% of", np.round(errors, 3))


if __name__ == "__main__":
    main()
