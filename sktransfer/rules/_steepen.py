"""Retraining a user's biradial units under the slope penalty (eq. 37), until they are boxes."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.preprocessing import scale
from sklearn.utils.validation import check_is_fitted

from .._models.rbf.network import Network
from .._models.rbf.plain import start_network
from .._runtime.checks import check_auto_or_below, is_auto, make_rng
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .._tables.columns import as_table, column_names
from .._tables.encoder import NUMBER, Encoder, encode_rows
from .._tables.sample import Sample
from .._tables.schema import Schema
from .._training.losses import SquaredError
from .._training.objective import Data, Trainee
from ..transfer import Biradial
from ._teacher import Teacher, unwrap

# The slope penalty of each round, per window, against the mean loss.
_GAMMAS = (0.0, 0.01, 0.1, 1.0, 10.0, 100.0)
# The iterations of L-BFGS in a round.
_N_ITERATIONS = 60
# The weight, likewise, of the penalty 1 / b, which widens a window that does no work.
_WIDENING = 0.01
# The penalty on the readout while the units move.
_ALPHA = 0.1
# A crisp window has this slope, on a standardised feature.
_CRISP_SLOPE = 1e6
# A model without biradial units is distilled into this many, on this many rows at most.
_N_DISTILLED, _DISTILLED_ROWS = 12, 3000


def _boxes_of(model: Any) -> Network | None:
    """Return a model's biradial units as one group with no linear term, if it has no others."""
    network = getattr(model, "_network", None)
    if not isinstance(network, Network) or not hasattr(model, "linear_term"):
        return None
    if any(type(units) is not Biradial for units in network.transfers):
        return None
    geometry, readout = network.split(network.params)
    parts = *geometry, readout[: network.n_units], readout[-1]
    return replace(
        network,
        transfers=network.transfers[:1],
        sizes=[network.n_units],
        params=np.concatenate([part.ravel() for part in parts], dtype=float),
        stiffness=0.0,
        linear=False,
        frozen=False,
    )


def _windows(network: Network, params: Array) -> Array:
    """Return a view of t, log b and log s, of shape (3, n_units, n_features)."""
    return network.split(params)[0][0].reshape(network.n_units, 3, -1).swapaxes(0, 1)


def _trained(trainee: Trainee, gamma: float, workers: Workers) -> Network:
    """Return the network after a round on loss + gamma mean(s^-2) + widening mean(1 / b)."""
    network = trainee.model

    def objective(params: Array) -> tuple[float, Array]:
        value, gradient = trainee.objective(params, workers)
        logs, by_logs = _windows(network, params), _windows(network, gradient)
        for k, weight, power in ((1, _WIDENING, 1), (2, gamma, 2)):
            terms = weight * np.exp(-power * logs[k].clip(-15)) / logs[k].size
            value += terms.sum()
            by_logs[k] -= power * terms
        return value, gradient

    options = {"maxiter": _N_ITERATIONS}
    trainee.params = minimize(
        objective, trainee.params, jac=True, method="L-BFGS-B", options=options
    ).x
    return trainee.trained()


def _crisp(network: Network, X: Array) -> Network:
    """Return the limit of steepening, with each edge midway between the rows that it parts.

    An edge that keeps no row out of its box is moved beyond all the rows.
    """
    params = network.params.copy()
    for center, log_width, log_slope in _windows(network, params).swapaxes(0, 1):
        outside = abs(X - center) > np.exp(log_width)
        n_failed = outside.sum(axis=1)
        for j in np.flatnonzero(~np.isnan(X).all(axis=0)):
            n_failed -= outside[:, j]
            own, inside = X[n_failed == 0, j], X[(n_failed == 0) & ~outside[:, j], j]
            if np.isnan(inside).all():  # The box is empty, and stays so.
                n_failed += outside[:, j]
                continue
            first, last = np.nanmin(inside), np.nanmax(inside)
            below, above = own[own < first], own[own > last]
            low = (first + below.max()) / 2 if len(below) else np.nanmin(X[:, j]) - 0.5
            high = (last + above.min()) / 2 if len(above) else np.nanmax(X[:, j]) + 0.5
            center[j], log_width[j] = (low + high) / 2, np.log((high - low) / 2)
            n_failed += (X[:, j] < low) | (X[:, j] > high)
        log_slope[:] = np.log(_CRISP_SLOPE)
    return replace(network, params=params)


def _rounds(
    network: Network, data: Data, slope_penalty: Any = "auto", n_jobs: Any = 1
) -> Iterator[Network]:
    """Yield the network after each round, as the penalty rises."""
    gammas = list(_GAMMAS)
    if not is_auto(slope_penalty):
        gammas = [*(g for g in gammas if g < slope_penalty), slope_penalty]
    trainee = Trainee.start(network, data, np.random.default_rng(0), _ALPHA)
    with Workers(n_jobs) as workers:
        for gamma in gammas:
            yield (network := _trained(trainee, gamma, workers))
    if is_auto(slope_penalty):
        yield _crisp(network, data.X.astype(float))


def steepen(
    model: Any,
    X: Any,
    y: Any,
    *,
    slope_penalty: float | str = "auto",
    sample_weight: Any = None,
) -> Any:
    """Return a copy of a biradial network, with its own units retrained into crisp boxes.

    The loss gains the penalty gamma mean(s^-2) on the windows' slopes (eq. 37), and gamma
    rises round by round. The copy has no linear term, so the boxes are the whole model.

    Parameters
    ----------
    model : fitted BiradialRBFClassifier or BiradialRBFRegressor
        With ``transfer="biradial"``. It is not changed.
    X : array-like or data frame of shape (n_rows, n_features)
    y : array-like of shape (n_rows,), or (n_rows, n_outputs) for a regressor
    slope_penalty : float or "auto", default="auto"
        The last gamma, against the mean loss: 0.01 is mild, and 100 strong. "auto" goes on
        to the limit, in which each complete row is either inside a box or outside it.
    sample_weight : array-like of shape (n_rows,), optional

    Returns
    -------
    fitted estimator of the same class

    Examples
    --------
    >>> from sktransfer import BiradialRBFClassifier
    >>> X = np.arange(100.0)[:, None]
    >>> y = (X[:, 0] > 29) & (X[:, 0] < 60)
    >>> model = BiradialRBFClassifier("biradial", n_units=1, random_state=0).fit(X, y)
    >>> box = steepen(model, X, y).unit_parameters()
    >>> (box["centers"] + [-1, 1] * box["half_widths"]).round(1)
    array([[29.5, 59.5]])
    """
    check_is_fitted(model)
    check_auto_or_below("slope_penalty", slope_penalty)
    if (network := _boxes_of(model)) is None:
        raise ValueError(
            "steepen needs a BiradialRBFClassifier or BiradialRBFRegressor with "
            f'transfer="biradial"; got {model!r}. extract_rules takes any model.'
        )
    steep = deepcopy(model).set_params(linear_term=False)
    data = steep._prepare(X, y, sample_weight, reset=False).data
    *_, network = _rounds(network, data, slope_penalty, model.n_jobs)
    steep._network = replace(network, stiffness=model._network.stiffness)
    steep._fix(steep._fixed)
    # Fitting on, with the units held still, renews all that depends on their outputs.
    kept = {"warm_start": model.warm_start, "train_geometry": model.train_geometry}
    steep.set_params(warm_start=True, train_geometry=False).fit(X, y, sample_weight)
    return steep.set_params(**kept)


def _distilling(
    model: Any, X: Any, rng: np.random.Generator
) -> tuple[Network, Data, Array, Encoder]:
    """Return new units, the task of following a model, its cells and their encoder."""
    table = as_table(X)
    cells = (schema := Schema.infer(table)).read(table)
    rows = rng.permutation(len(cells))[:_DISTILLED_ROWS]
    sample = Sample(rows, np.ones(len(rows)), np.arange(len(rows)))
    encoder = Encoder.fit(schema, cells, sample, warp=True, squeeze=True)
    outputs = scale(Teacher(*unwrap(model), table).predict(X)[rows])
    features = encode_rows(encoder, cells, rows)
    data = Data(features, outputs, sample.weights, SquaredError())
    options = {"linear": False, "frozen": False}
    network = start_network(
        [Biradial()], _N_DISTILLED, data, encoder.stand_ins, rng, **options
    )
    return replace(network, stiffness=0.0), data, cells, encoder


def trace_windows(
    model: Any, X: Any, feature: str | int, *, y: Any = None, random_state: Any = 0
) -> tuple[Array, Array]:
    """Return one column's windows after each round of `steepen`.

    The units are the model's own if they are biradial. For any other model, 12 biradial
    units are first fitted to its predictions.

    Parameters
    ----------
    model : fitted estimator, Pipeline or search
    X : array-like or data frame of shape (n_rows, n_features)
    feature : str or int
        A numeric column: a frame's name for it, or its position in an array.
    y : array-like of shape (n_rows,), optional
        What the model's own units are trained on; by default its predictions.
    random_state : int, RandomState or None, default=0

    Returns
    -------
    values : ndarray of shape (200,)
        Across the column's range, in its own units.
    windows : ndarray of shape (n_rounds, n_units, 200)
        Each unit's factor for this column: at the start, and then after each round.
        The units come in falling order of their last weight times their window's range.
    """
    check_is_fitted(model)
    names = list(column_names(as_table(X)))
    if network := _boxes_of(model):
        y, encoder = model.predict(X) if y is None else y, model._encoder
        data, cells, _ = deepcopy(model)._prepare(X, y, None, reset=False)
    else:
        network, data, cells, encoder = _distilling(model, X, make_rng(random_state))
    encoder = getattr(encoder, "inner", encoder)
    column = names.index(feature) if feature in names else -1
    own = np.flatnonzero((encoder.inputs == column) & (encoder.kinds == NUMBER))
    if not len(own):
        raise ValueError(
            f"feature must be a numeric column of X that varies; got {feature!r}."
        )
    values = np.linspace(np.nanmin(cells[:, column]), np.nanmax(cells[:, column]), 200)
    line = encoder.select(own).transform(np.tile(values[:, None], cells.shape[1])).T
    stages = [network, *_rounds(network, data)]
    t, log_b, log_s = np.stack([_windows(n, n.params)[..., own] for n in stages], 1)
    b, s = np.exp(log_b), np.exp(log_s)
    windows = expit(s * (line - t + b)) * expit(s * (t + b - line))
    weights = network.split(stages[-1].params)[1][:-1] * network.gains[:, None]
    effects = np.linalg.norm(weights, axis=1) * np.ptp(windows[-1], axis=1)
    return values, windows[:, np.argsort(-effects, kind="stable")]
