"""P(h|x): the posterior of component h of a Gaussian mixture with diagonal covariances.

That is a softmax of a quadratic in x, so a unit's parameters are its coefficients of
[x, x^2 / 2, 1], which joint training can go on adjusting.
"""

from collections.abc import Callable

import numpy as np
from sklearn.mixture import GaussianMixture

from ..._runtime.typing import Array

# Added to each variance, so that a level or a constant does not become a spike.
_VARIANCE_FLOOR = 0.1
# A raw posterior is nearly 0 or 1. Its logits are scaled down to this spread.
_SOFTNESS = 2.0


def quadratic_terms(X: Array) -> Array:
    """Return [x, x^2 / 2, 1], of shape (2 n_features + 1, n_rows)."""
    return np.concatenate([X.T, np.square(X.T) / 2, np.ones((1, len(X)), X.dtype)])


def evaluate(params: Array, terms: Array) -> tuple[Array, Callable[[Array], Array]]:
    """Return the posteriors, of shape (n_units, n_rows), and their vjp."""
    logits = np.dot(params, terms)
    logits -= logits.max(axis=0)
    shares = np.exp(np.maximum(logits, -30, out=logits), out=logits)
    shares /= shares.sum(axis=0)

    def vjp(weights: Array) -> Array:
        weights = weights * shares
        weights -= shares * weights.sum(axis=0)
        return np.dot(weights, terms.T)

    return shares, vjp


def graph(params: Array, X: Array) -> Array:
    """State the posteriors for `export`. `X` is of shape (n_features, n_rows)."""
    logits = params[:, :-1] @ np.concatenate([X, np.square(X) / 2]) + params[:, -1:]
    powers = np.exp(logits - logits.max(axis=0))
    return powers / powers.sum(axis=0)


def fit_mixture(
    X: Array, targets: Array | None, size: int, rng: np.random.Generator
) -> Array:
    """Return the softened posterior of a mixture fitted to X, or to X and the targets.

    With diagonal covariances the marginal in x only leaves the targets' terms out.
    """
    n_features = X.shape[1]
    # The targets weigh as much as the features together, or they would be outvoted.
    points = X if targets is None else np.hstack([X, targets * np.sqrt(n_features)])
    mixture = GaussianMixture(
        size,
        covariance_type="diag",
        tol=0.02 * points.shape[1],
        reg_covar=_VARIANCE_FLOOR,
        init_params="k-means++",
        random_state=rng.integers(2**31),
    ).fit(np.resize(points, (max(len(points), size, 2), points.shape[1])))
    means, precisions = (
        mixture.means_[:, :n_features],
        mixture.precisions_[:, :n_features],
    )
    constants = (np.log(precisions) - np.square(means) * precisions).sum(axis=1) / 2
    params = np.column_stack(
        [
            means * precisions,
            -precisions,
            np.log(mixture.weights_ + 1e-3 / size) + constants,
        ]
    )
    params -= params.mean(axis=0)
    spread = np.dot(params, quadratic_terms(X)).std(axis=0).mean()
    return params * (_SOFTNESS / max(spread, _SOFTNESS))
