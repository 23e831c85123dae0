"""Adding units: by IncNet's test on the recent rows, or by RAN's rule of distance."""

from typing import Any

import numpy as np
from scipy.special import expit, softmax

from ..._runtime.typing import Array
from .noise import MEAN_WEIGHT
from .stream import Stream

# Each attempt tests this many candidates.
_N_CANDIDATES = 16
# They start at this many of the most surprising rows.
_N_SITES = 4
# A unit is added if its score statistic passes this.
_EVIDENCE = 3.2
# As evidence, an error is cut off at this many times the bound for outliers.
_MAX_ERROR = 1.5
# A candidate covers a random share of the rows in this range.
_COVERAGES = (0.07, 0.45)
# The same for other transfers than the biradial, whose units are narrow in every feature.
_OTHER_COVERAGES = (0.1, 0.5)
# That share is measured on this many of the latest rows.
_WIDTH_ROWS = 48
# The share of biradial candidates that are narrow in only some features, and not in all.
_SPARSE_SHARE = 0.7
# How many those are on average, beyond the first, and the least half-width in the others.
# A quantity is most often a sum of simple effects, and a class a cluster in many features.
_FOR_QUANTITIES, _FOR_CLASSES = (1.0, 3.0), (3.0, 1.5)
# The least half-width of a narrow window.
_LEAST_WIDTH = 0.2
# A window's slope times its half-width, over the least at which the unit's peak is near 1.
_SHARPNESS = 0.8
# The prior precision of a new unit's weight, for a quantity and for a logit.
_RIDGES = (1.0, 5.0)

# RAN adds a unit at a standardised error above this.
_RAN_ERROR = 0.05
# Its least distance from any unit at first and at last, in typical distances between rows.
_RAN_RADII = (1.0, 0.2)
# The rows in which that radius shrinks by a factor of e.
_RAN_DECAY = 200
# A new unit's width over its distance from the nearest one.
_RAN_OVERLAP = 0.87


def _find_derivatives(
    stream: Stream, places: Array, dtype: Any = float
) -> tuple[Array, Array]:
    """Return minus the first, and the second, derivative of each row's weighted loss.

    Each has the shape (n_outputs, n_rows).
    """
    fitted = stream.evaluate(stream.memory[places], dtype)[0].T
    *y, weights = stream.targets[places].T
    weights = weights / (stream.running[MEAN_WEIGHT, 0] or weights)
    if stream.is_classifier:
        is_binary = len(fitted) == 1
        shares = expit(fitted) if is_binary else softmax(fitted, axis=0)
        errors = (y[0] == np.arange(len(shares))[:, None] + is_binary) - shares
        return weights * errors, weights * shares * (1 - shares)
    origins, scales = stream.target_scales[:, :, None]
    limits = _MAX_ERROR * stream.error_bounds()[:, None]
    with np.errstate(over="ignore"):
        errors = np.clip((y - origins) / scales - fitted, -limits, limits)
    return weights * errors, weights[None]


def _neighbourhoods(sites: Array, sample: Array, used: Array) -> tuple[Array, Array]:
    """Return a centre near each site, and the radii that take in ever more sample rows.

    A distance is the greatest offset in the site's `used` features. The centre is halfway
    from the site to the two nearest other rows, so that no unit stores a training row.
    """
    offsets = abs(np.subtract(sample.T[:, None], sites.T[:, :, None], order="C"))
    distances = (offsets * used.T[:, :, None]).max(axis=0)
    nearest = np.where(offsets.any(axis=0), distances, np.inf).argsort(kind="stable")
    least = distances[np.arange(len(sites))[:, None], nearest[:, :2]].max(axis=1)
    centers = (sites + sample[nearest[:, :2]].mean(axis=1)) / 2
    return centers, np.maximum(np.sort(distances), least[:, None])


def _propose(
    stream: Stream, sites: Array, sample: Array, rng: np.random.Generator
) -> Array:
    """Return a candidate's shape for each site. Biradial ones vary in width."""
    (n_sites, n_features), draws = sites.shape, rng.random((3, len(sites), 1))
    least, most = _COVERAGES if stream.is_biradial else _OTHER_COVERAGES
    coverages = least * (most / least) ** draws[0, :, 0]
    if not stream.is_biradial:
        centers = _neighbourhoods(sites, sample, np.ones(sites.shape))[0]
        return stream.transfer.initialize(centers, sample, coverages[0], rng)
    n_further, open_width = _FOR_CLASSES if stream.is_classifier else _FOR_QUANTITIES
    shares = np.where(draws[1] < _SPARSE_SHARE, n_further / n_features, 1)
    is_narrow = rng.random(sites.shape) < shares
    is_narrow |= np.arange(n_features) == draws[2] * n_features // 1
    centers, distances = _neighbourhoods(sites, sample, is_narrow)
    radii = distances[np.arange(n_sites), (coverages * len(sample)).astype(int), None]
    middle = sample.mean(axis=0)
    wide = np.maximum(abs(centers - middle) + 1, open_width)
    widths = np.where(is_narrow, np.maximum(radii, _LEAST_WIDTH), wide)
    # The more windows, the steeper each must be for their product to be near 1.
    n_windows = np.where(is_narrow, is_narrow.sum(axis=1, keepdims=True), n_features)
    slopes = _SHARPNESS * (1.5 + np.log(2 * n_windows)) / widths
    centers = np.where(is_narrow, centers, middle)
    return np.concatenate([centers, np.log(widths), np.log(slopes)], axis=1)


def _score(outputs: Array, sites: Array, errors: Array) -> Array:
    """Return each candidate's greatest score statistic over the network's outputs.

    Its `outputs` are centred in place, and are 0 at its own site.
    """
    outputs -= outputs.mean(axis=1, keepdims=True)
    outputs[np.arange(len(sites)), sites] = 0
    squares = np.square(outputs)
    # The errors' own spread, in place of R, allows for noise that varies.
    spreads = (squares + squares.mean(axis=1, keepdims=True)) @ np.square(errors.T) / 2
    return (np.square(outputs @ errors.T) / (spreads + 1e-300)).max(axis=1)


def grow(stream: Stream, places: Array, n_new: int, strictness: float) -> None:
    """Propose units at the most surprising of the last `n_new` rows, and add the best one
    if the other rows bear it out. One row alone would pass a test now and then by chance.
    """
    rng, features = stream.make_rng(), stream.encoder.transform(stream.memory[places])
    # Single precision is quicker, but only the compiled filter is quick enough to notice.
    dtype = np.float32 if stream.is_biradial else float
    errors, curvatures = _find_derivatives(stream, places, dtype)
    ranked = np.argsort(-stream.scores[places[-n_new:], 1], kind="stable")[:_N_SITES]
    sites = ranked[np.arange(_N_CANDIDATES) % len(ranked)] + max(len(places) - n_new, 0)
    shapes = _propose(stream, features[sites], features[-_WIDTH_ROWS:], rng)
    found = stream.transfer.forward(shapes.astype(dtype), features.astype(dtype))[0]
    outputs = found.T.astype(float, "C")
    peaks = abs(outputs).max(axis=1)
    statistics = _score(outputs, sites, errors)
    # Candidates that cover the same rows tie, and rounding must not choose among them.
    best = (statistics >= 0.999 * statistics.max()).argmax()
    # The best of many candidates and outputs is higher by chance.
    least = strictness * (_EVIDENCE + 2 * np.log(len(errors) * len(sites)))
    if statistics[best] > least:
        gain = 1 / max(peaks[best], 1e-12)
        own, ridge = gain * outputs[best], _RIDGES[stream.is_classifier]
        # One Newton step from 0.
        weights = (errors * own).sum(1) / ((curvatures * own**2).sum(1) + ridge)
        unit = stream.network.add(shapes[best], weights, gain, stream.age)
        stream.levels.sums[:, unit] = 0  # Its gates.


def grow_by_distance(stream: Stream, places: Array) -> None:
    """RAN's rule: add a unit at the last row, if it is wrong and far from every unit."""
    network, transfer = stream.network, stream.transfer
    features = stream.encoder.transform(stream.memory[places])
    site = features[-1:]
    squares = np.square(features - site).sum(axis=1)
    typical = np.sqrt(squares.mean())
    first, last = _RAN_RADII
    distances = np.linalg.norm(network.sites[network.units] - site, axis=1)
    nearest = distances.min(initial=2 * typical)
    if nearest <= typical * max(first * np.exp(-stream.age / _RAN_DECAY), last):
        return
    errors = _find_derivatives(stream, places[-1:])[0][:, 0]
    if abs(errors).max() > _RAN_ERROR:
        coverage = np.mean(np.exp(-squares / (_RAN_OVERLAP * nearest) ** 2))
        center = _neighbourhoods(site, features, np.ones(site.shape))[0]
        shapes = transfer.initialize(center, features, coverage, stream.make_rng())
        outputs = transfer.forward(shapes, features)[0][:, 0]
        gain = 1 / max(float(abs(outputs).max()), 1e-12)
        # Of a unit that is not 0 elsewhere, the error would be added everywhere.
        weights = errors * gain * outputs[-1] * transfer.local
        network.sites[network.add(shapes[0], weights, gain, stream.age)] = center[0]
