"""Proposing units at surprising rows, and testing them on the other recent rows."""

from typing import NamedTuple

import numpy as np

from ..._runtime.compile import inlined
from ..._runtime.typing import Array
from ...transfer import Transfer
from .arrays import StreamArrays
from .covariance import dot
from .levels import Levels, confine, confinement
from .network import FilteredNetwork
from .units import add_unit

N_CANDIDATES = 16
# A unit is added if its score statistic passes this.
_EVIDENCE = 3.2
# A candidate covers a random share of the recent rows, measured on this many of them.
_COVERAGES = (0.07, 0.45)
_WIDTH_ROWS = 48
# The share of candidates that are confined to one level, if there are categories.
_CONFINED_SHARE = 0.5
# That level must be in this share of the recent rows.
_COMMON_LEVEL = 0.03
# The share of biradial candidates that are narrow in only some features, and not in all.
_SPARSE_SHARE = 0.7
# How many those are on average, beyond the first, and the least half-width in the others.
# A quantity is most often a sum of simple effects, and a class a cluster in many features.
_FOR_QUANTITIES, _FOR_CLASSES = (1.0, 3.0), (3.0, 1.5)
# The least half-width of a narrow window.
_LEAST_WIDTH = 0.2
# A window's slope times its half-width, over the least at which the unit's peak is near 1.
_SHARPNESS = 1.3

# The prior precision of a new unit's weight, for a quantity and for a logit.
_RIDGE, _LOGIT_RIDGE = 1.0, 5.0
# What a candidate's last random numbers decide. Before them it has one for each feature.
_COVERAGE, _IS_SPARSE, _NARROW_FEATURE, _CATEGORY = range(-4, 0)

_add_unit = add_unit.loop


class Evidence(NamedTuple):
    """The recent rows, oldest first, and how the network does on them.

    `errors` and `curvatures`, of shape (n_outputs, n_rows), are minus the first, and the
    second, derivative of each row's weighted loss in its raw outputs.
    """

    cells: Array
    features: Array
    errors: Array
    curvatures: Array


def draw(n_features: int, rng: np.random.Generator) -> Array:
    """Return each candidate's random numbers."""
    return rng.random((N_CANDIDATES, n_features + 4))


@inlined
def _coverage(draws: Array) -> float:
    return _COVERAGES[0] * (_COVERAGES[1] / _COVERAGES[0]) ** draws[_COVERAGE]


def propose(
    transfer: Transfer,
    features: Array,
    sites: Array,
    draws: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return candidates of any transfer function, and each one's outputs on the rows."""
    sample, coverage = features[-_WIDTH_ROWS:], _coverage(draws[0])
    shapes = transfer.initialize(features[sites], sample, coverage, rng)
    outputs = transfer.forward(shapes.astype(np.float32), features.astype(np.float32))[
        0
    ]
    return np.array(shapes, float, order="C"), np.array(outputs.T, float, order="C")


@inlined
def propose_box(
    features: Array, site: int, draws: Array, is_classifier: bool, out: Array
) -> None:
    """Fill in a biradial candidate, which is most often narrow in only a few features."""
    sample = features[max(0, len(features) - _WIDTH_ROWS) :]
    n_rows, n_features = sample.shape
    n_further, open_width = _FOR_CLASSES if is_classifier else _FOR_QUANTITIES
    share = n_further / n_features if draws[_IS_SPARSE] < _SPARSE_SHARE else 1.0
    draws[int(draws[_NARROW_FEATURE] * n_features)] = 0.0
    distances, n_narrow, width = np.zeros(n_rows), 0, np.inf
    for j in range(n_features):
        n_narrow += draws[j] < share
        for row in range(n_rows if draws[j] < share else 0):
            distances[row] = max(
                distances[row], abs(sample[row, j] - features[site, j])
            )
    n_wanted = _coverage(draws) * n_rows
    for row in range(n_rows):  # The least of the distances that covers enough rows.
        n_inside = 0
        for other in range(n_rows):
            n_inside += distances[other] <= distances[row]
        if n_inside > n_wanted:
            width = min(width, max(distances[row], _LEAST_WIDTH))
    for j in range(n_features):
        center, own, n_windows = features[site, j], width, n_narrow
        if draws[j] >= share:
            center, n_windows = 0.0, n_features
            for row in range(n_rows):
                center += sample[row, j] / n_rows
            own = max(open_width, abs(features[site, j] - center) + 1)
        # The more windows, the steeper each must be for their product to be near 1.
        slope = _SHARPNESS * (1.5 + np.log(2.0 * n_windows)) / own
        out[j], out[n_features + j] = center, np.log(own)
        out[2 * n_features + j] = np.log(slope)


@inlined
def _confine_candidate(
    outputs: Array, cells: Array, scales: Array, site: int, chance: float
) -> int:
    """Confine a candidate to its site's level in a random category, and return that.

    Return -1 if there is no category, or the level is rare.
    """
    n_categories, column, n_matches = 0, -1, 0
    for j in range(len(scales)):
        n_categories += scales[j] < 0
    left = int(chance * n_categories)
    for j in range(len(scales)):
        if scales[j] < 0 and left >= 0:
            column, left = j, left - 1
    for row in range(len(cells) if n_categories else 0):
        n_matches += cells[row, column] == cells[site, column]
    if n_matches <= _COMMON_LEVEL * len(cells):
        return -1
    for row in range(len(cells)):
        outputs[row] *= confinement(cells[row, column] == cells[site, column])
    return column


@inlined
def _score(outputs: Array, site: int, errors: Array) -> float:
    """Return a candidate's greatest score statistic over the network's outputs.

    Its `outputs` are centred in place, and are 0 at its own site.
    """
    n_rows, total, greatest = len(outputs), 0.0, 0.0
    for row in range(n_rows):
        total += outputs[row]
    for row in range(n_rows):
        outputs[row] -= total / n_rows
    outputs[site] = 0.0
    mean_square = dot(outputs, outputs) / n_rows
    for k in range(len(errors)):
        # The errors' own spread, in place of R, allows for noise that varies.
        product, spread = 0.0, 1e-300
        for row in range(n_rows):
            error, output = errors[k, row], outputs[row]
            product += output * error
            spread += (mean_square + output * output) * error * error / 2
        greatest = max(greatest, product * product / spread)
    return greatest


@inlined
def grow(
    network: FilteredNetwork,
    levels: Levels,
    stream: StreamArrays,
    recent: Evidence,
    candidates: tuple[Array, Array, Array, Array],
    age: int,
    strictness: float,
) -> None:
    """Add the best candidate, if the rows other than its site bear it out.

    One row alone would pass any fixed test now and then, even in pure noise. `candidates`
    are their sites, random numbers, shapes and outputs.
    """
    sites, draws, shapes, outputs = candidates
    n_outputs, per_unit = len(recent.errors), shapes.shape[1]
    # The best of many candidates and outputs is higher by chance.
    greatest = strictness * (_EVIDENCE + 2 * np.log(1.0 * n_outputs * len(sites)))
    best, best_column, gain = -1, -1, 0.0
    for i in range(len(sites)):
        own, column, peak = outputs[i], -1, 1e-12
        if i < _CONFINED_SHARE * len(sites):
            chance = draws[i, _CATEGORY]
            column = _confine_candidate(
                own, recent.cells, stream.scales, sites[i], chance
            )
        for row in range(len(own)):
            peak = max(peak, abs(own[row]))
        statistic = _score(own, sites[i], recent.errors)
        if statistic > greatest:
            greatest, best, best_column, gain = statistic, i, column, 1 / peak
    if best < 0:
        return
    own, values = outputs[best], np.empty(per_unit + n_outputs)
    for i in range(per_unit):
        values[i] = shapes[best, i]
    ridge = _LOGIT_RIDGE if stream.is_classifier else _RIDGE
    for k in range(n_outputs):  # One Newton step from 0.
        curvature = 0.0
        for row in range(len(own)):
            curvature += own[row] * own[row] * recent.curvatures[k, row]
        pull = gain * dot(own, recent.errors[k])
        values[per_unit + k] = pull / (gain * gain * curvature + ridge)
    unit = _add_unit(values, network, gain, recent.features[sites[best]], age)
    for entry in range(len(levels.sums)):
        levels.sums[entry, unit, 0] = levels.sums[entry, unit, 1] = 0.0
    if best_column >= 0:
        confine(levels, unit, best_column, int(recent.cells[sites[best], best_column]))
