"""When a unit is added, pruned or merged. The evidence is the most recent rows."""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime.compile import Kernel
from ..._runtime.typing import Array
from ...transfer import Biradial, Transfer
from .covariance import dot
from .levels import Levels, confinement
from .network import FilteredNetwork

# A row proposes a unit when its e^2 / R_y passes this: chi-square's 80% quantile.
SURPRISE = 1.64
# The unit is added if, on the other recent rows, its score statistic passes this.
_EVIDENCE = 3.2
# A unit goes when its w^2 / P_ww is below this, once it is this many rows old.
_SALIENCE = 3.84
_PROBATION = 300
# Those two thresholds rise from 0 over this many rows.
_MATURE = 4000
# Units merge when the cosine of their outputs on the recent rows is above this.
_ALIKE = 0.999
# At full size, a unit that explains less than this share of the noise makes room.
_IDLE = 1e-3
# A candidate covers a random share of the recent rows, measured on this many of them.
_COVERAGES = (0.07, 0.45)
_WIDTH_ROWS = 48
_N_CANDIDATES = 16
# The share of candidates that are confined to one level, if there are categories.
_CONFINED_SHARE = 0.5
# That level must be in this share of the recent rows.
_COMMON_LEVEL = 0.03
# The share of biradial candidates that are narrow in about two features, and not in all.
_SPARSE_SHARE = 0.7
# The least half-width of a narrow window, and of any other.
_LEAST_WIDTH, _OPEN_WIDTH = 0.2, 3.0
_SHARPNESS = 1.3

# RAN's least error.
_RAN_ERROR = 0.05
# Its radius at first and at last, in typical distances between rows.
_RAN_RADII = (1.0, 0.2)
# The rows in which that radius shrinks by e.
_RAN_DECAY = 200
# A new unit's width over its distance from the nearest one.
_RAN_OVERLAP = 0.87


class Evidence(NamedTuple):
    """The recent rows, oldest first, and how the network does on them.

    `units` are the units' outputs. `errors` and `curvatures` are minus the first, and the
    second, derivative of each row's weighted loss in its raw outputs.
    """

    cells: Array
    features: Array
    units: Array
    errors: Array
    curvatures: Array


def _strictness(age: int) -> float:
    """Return the share of the tests' thresholds that a network of this age must meet.

    Units that come early shape the fit best, and there is little evidence for them yet.
    """
    return min(1.0, age / _MATURE)


@Kernel
def _propose_boxes(
    centers: Array, sample: Array, coverages: Array, draws: Array, out: Array
) -> None:
    """Fill in biradial units, most of which are narrow in only one or a few features.

    `draws` has a uniform number for each unit and feature, and two more for each unit.
    """
    n_rows, n_features = sample.shape
    distances = np.empty(n_rows)
    for unit in range(len(centers)):
        share = 1 / n_features if draws[unit, -1] < _SPARSE_SHARE else 1.0
        draws[unit, int(draws[unit, -2] * n_features)] = 0.0
        n_narrow, width = 0, np.inf
        for row in range(n_rows):
            distances[row] = 0.0
        for j in range(n_features):
            n_narrow += draws[unit, j] < share
            for row in range(n_rows if draws[unit, j] < share else 0):
                offset = abs(sample[row, j] - centers[unit, j])
                distances[row] = max(distances[row], offset)
        for row in range(n_rows):  # The least of the distances that covers enough rows.
            n_inside = 0
            for other in range(n_rows):
                n_inside += distances[other] <= distances[row]
            if n_inside > coverages[unit] * n_rows:
                width = min(width, max(distances[row], _LEAST_WIDTH))
        for j in range(n_features):
            center, own, n_windows = centers[unit, j], width, n_narrow
            if draws[unit, j] >= share:
                center, n_windows = 0.0, n_features
                for row in range(n_rows):
                    center += sample[row, j] / n_rows
                own = max(_OPEN_WIDTH, abs(centers[unit, j] - center) + 1)
            # The more windows, the steeper each must be for their product to be near 1.
            slope = _SHARPNESS * (1.5 + np.log(2.0 * n_windows)) / own
            out[unit, j], out[unit, n_features + j] = center, np.log(own)
            out[unit, 2 * n_features + j] = np.log(slope)


@Kernel
def _score(outputs: Array, sites: Array, errors: Array, statistics: Array) -> None:
    """Fill in each candidate's greatest score statistic over the network's outputs.

    The rows are the last axis. `outputs` are centred in place, and are 0 at the own site.
    """
    n_rows = outputs.shape[1]
    for unit in range(len(outputs)):
        own, total = outputs[unit], 0.0
        for row in range(n_rows):
            total += own[row]
        mean = total / n_rows
        for row in range(n_rows):
            own[row] -= mean
        own[sites[unit]], statistics[unit] = 0.0, 0.0
        for k in range(len(errors)):
            # The errors' own spread, in place of R, allows for noise that varies.
            spread = dot(own, own) * dot(errors[k], errors[k]) / n_rows
            for row in range(n_rows):
                spread += (own[row] * errors[k, row]) ** 2
            statistic = dot(own, errors[k]) ** 2 / (spread / 2 + 1e-300)
            statistics[unit] = max(statistics[unit], statistic)


def _outputs(transfer: Transfer, shapes: Array, features: Array) -> Array:
    return transfer.forward(shapes.astype(np.float32), features.astype(np.float32))[0]


def grow_statistically(
    network: FilteredNetwork,
    levels: Levels,
    transfer: Transfer,
    recent: Evidence,
    sites: Array,
    categories: Array,
    birth: int,
    rng: np.random.Generator,
) -> None:
    """Add a unit at one of the surprising rows, if the other rows bear it out.

    One row alone would pass any fixed test now and then, even in pure noise. Some
    candidates are confined to their row's level in one of the `categories`.
    """
    features, errors = recent.features, recent.errors
    sites = sites[np.arange(_N_CANDIDATES) % len(sites)]
    centers, sample = features[sites], features[-_WIDTH_ROWS:]
    coverages = _COVERAGES[0] * (_COVERAGES[1] / _COVERAGES[0]) ** rng.random(
        len(sites)
    )
    if type(transfer) is Biradial:
        shapes = np.empty((len(sites), 3 * features.shape[1]))
        draws = rng.random((len(sites), features.shape[1] + 2))
        _propose_boxes(centers, sample, coverages, draws, shapes)
    else:
        shapes = transfer.initialize(centers, sample, coverages[0], rng)
    outputs = np.array(_outputs(transfer, shapes, features).T, float, order="C")
    columns, is_confined = np.zeros(len(sites), int), np.zeros(len(sites), bool)
    if len(categories):
        columns = categories[rng.integers(len(categories), size=len(sites))]
        matches = (recent.cells[:, columns] == recent.cells[sites, columns]).T
        is_confined = matches.mean(axis=1) > _COMMON_LEVEL
        is_confined[int(_CONFINED_SHARE * len(sites)) :] = False
        outputs[is_confined] *= confinement(matches[is_confined])
    peaks, statistics = abs(outputs).max(axis=1), np.empty(len(sites))
    _score(outputs, sites, np.ascontiguousarray(errors.T), statistics)
    best = statistics.argmax()
    # The best of many candidates and outputs is higher by chance.
    threshold = _EVIDENCE + 2 * math.log(errors.shape[1] * len(sites))
    if statistics[best] > _strictness(birth) * threshold:
        gain = 1 / max(peaks[best], 1e-12)
        own = gain * outputs[best]
        weights = np.dot(own, errors) / (np.dot(own * own, recent.curvatures) + 1)
        unit = network.add_unit(shapes[best], gain, weights, centers[best], birth)
        levels.sums[:, unit] = 0
        if is_confined[best]:
            code = int(recent.cells[sites[best], columns[best]])
            levels.confine(unit, columns[best], code)


def grow_by_distance(
    network: FilteredNetwork,
    transfer: Transfer,
    recent: Evidence,
    birth: int,
    rng: np.random.Generator,
) -> None:
    """Add a unit at the last row as RAN does, if that is wrong and far from any unit."""
    features, error = recent.features, recent.errors[-1]
    squares = np.square(features - features[-1]).sum(axis=1)
    typical = np.sqrt(squares.mean())
    radius = typical * max(_RAN_RADII[0] * np.exp(-birth / _RAN_DECAY), _RAN_RADII[1])
    distances = np.linalg.norm(network.sites[network.units] - features[-1], axis=1)
    nearest = distances.min(initial=2 * typical)
    if abs(error).max() > _RAN_ERROR and nearest > radius:
        coverage = np.mean(np.exp(-squares / (_RAN_OVERLAP * nearest) ** 2))
        shapes = transfer.initialize(features[-1:], features, coverage, rng)
        outputs = _outputs(transfer, shapes, features)[:, 0]
        gain = 1 / max(float(abs(outputs).max()), 1e-12)
        # Of a unit that is not 0 elsewhere, the error would be added everywhere.
        weights = error * gain * outputs[-1] * transfer.local
        network.add_unit(shapes[0], gain, weights, features[-1], birth)


def shrink(network: FilteredNetwork, outputs: Array, age: int) -> None:
    """Prune the least salient unit if it is not significant, or merge two that are alike.

    `outputs` are those of the units on the recent rows.
    """
    units = network.units
    settled = age - network.births[units] > _PROBATION
    if not settled.any():
        return
    squares = np.square(network.split(network.params)[1][:, units])
    explained = np.dot(1 / network.noise, squares) * network.activity[units]
    if network.is_lms:  # It keeps no variances, so judge by the recent rows.
        saliences = explained * len(outputs)
    else:
        is_idle = (explained < _IDLE) & network.gains.all()
        saliences = np.where(is_idle, 0, network.saliences())
    weakest = np.where(settled, saliences, np.inf).argmin()
    if saliences[weakest] < _strictness(age) * _SALIENCE * len(network.noise) ** 0.5:
        network.prune_unit(units[weakest])
        return
    outputs = outputs[:, units]
    products = np.dot(outputs.T, outputs)
    norms = np.sqrt(products.diagonal() + 1e-3)
    cosines = np.triu(abs(products) / np.outer(norms, norms), 1)
    kept, dropped = divmod(cosines.argmax(), len(units))
    if cosines[kept, dropped] > _ALIKE:
        ratio = products[kept, dropped] / norms[kept] ** 2
        lost = np.mean(np.square(outputs[:, dropped] - ratio * outputs[:, kept]))
        if (lost * squares[:, dropped] < 0.1 * network.noise).all():
            network.merge_units(units[kept], units[dropped], ratio)
