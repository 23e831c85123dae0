"""P(h|x): the posterior of component h of a Gaussian mixture with diagonal covariances.

That is a softmax of a quadratic in x, so a unit's parameters are its coefficients of
[x, x^2 / 2, 1], which joint training can go on adjusting.
"""

import numpy as np
from sklearn.mixture import GaussianMixture

from ..._runtime.scalar import HALF, ONE, ZERO, exp
from ..._runtime.threads import serial_openmp
from ..._runtime.typing import Array
from ...transfer._algebra import weighted_sum
from ...transfer._program import Arrays, Node, Operation, OperationKernel

# Added to each variance, so that a level or a constant does not become a spike.
_VARIANCE_FLOOR = 0.1
# A raw posterior is nearly 0 or 1. Its logits are scaled down to this spread.
_SOFTNESS = 2.0


@OperationKernel
def _quadratic_terms(node: Arrays) -> None:
    """Give [x, x^2 / 2, 1]."""
    X, out = node.first, node.out
    for i in range(len(X)):
        for row in range(X.shape[1]):
            out[i, row], out[len(X) + i, row] = X[i, row], HALF * X[i, row] * X[i, row]
    for row in range(X.shape[1]):
        out[-1, row] = ONE


@OperationKernel
def _softmax(node: Arrays) -> None:
    """Give shares that add up to the option."""
    logits, scratch, out, total = node.first, node.memo, node.out, node.params[0, 0]
    tops, sums = scratch[0], scratch[1]
    for row in range(len(tops)):
        tops[row], sums[row] = logits[0, row], ZERO
    for unit in range(len(out)):
        for row in range(len(tops)):
            logit = logits[unit, row]
            tops[row] = logit if logit > tops[row] else tops[row]
    for unit in range(len(out)):
        for row in range(len(tops)):
            out[unit, row] = exp(logits[unit, row] - tops[row])
            sums[row] += out[unit, row]
    for row in range(len(tops)):
        sums[row] = total / sums[row]
    for unit in range(len(out)):
        for row in range(len(tops)):
            out[unit, row] *= sums[row]


@OperationKernel
def _softmax_back(node: Arrays, by: Arrays) -> None:
    shares, weights, by_logits, means = node.out, by.out, by.first, node.memo[0]
    inverse = ONE / node.params[0, 0]
    for row in range(len(means)):
        means[row] = ZERO
    for unit in range(len(shares)):
        for row in range(len(means)):
            means[row] += weights[unit, row] * shares[unit, row] * inverse
    for unit in range(len(shares)):
        for row in range(len(means)):
            excess = weights[unit, row] - means[row]
            by_logits[unit, row] += shares[unit, row] * excess


def posteriors(params: Array, x: Node, gain: float = 1.0) -> Node:
    """Return the posteriors, times `gain`."""
    terms = Operation(_quadratic_terms).node(2 * x.height + 1, x)
    logits = weighted_sum(params, terms)
    softmax = Operation(_softmax, _softmax_back)
    return softmax.node(len(params), logits, options=[gain], n_memo=2)


def _logits(params: Array, X: Array) -> Array:
    return params[:, :-1] @ np.concatenate([X, np.square(X) / 2]) + params[:, -1:]


def graph(params: Array, X: Array) -> Array:
    """State the posteriors for `export`. `X` is of shape (n_features, n_rows)."""
    logits = _logits(params, X)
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
    )
    with serial_openmp():
        mixture.fit(np.resize(points, (max(len(points), size, 2), points.shape[1])))
    means = mixture.means_[:, :n_features]
    precisions = mixture.precisions_[:, :n_features]
    constants = (np.log(precisions) - np.square(means) * precisions).sum(axis=1) / 2
    constants += np.log(mixture.weights_ + 1e-3 / size)
    params = np.column_stack([means * precisions, -precisions, constants])
    params -= params.mean(axis=0)
    spread = _logits(params, X.T).std(axis=0).mean()
    return params * (_SOFTNESS / max(spread, _SOFTNESS))
