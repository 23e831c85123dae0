"""When a unit is added, pruned or merged. The evidence is the most recent rows."""

import numpy as np

from ..._runtime.typing import Array
from .network import FilteredNetwork

# A row proposes a unit when its e^2 / R_y passes this: chi-square's 80% quantile.
SURPRISE = 1.64
# The unit is added if, on the other recent rows, its score statistic passes this.
_EVIDENCE = 6.0
# A unit goes when its w^2 / P_ww is below this, once it has had time to settle.
_SALIENCE = 3.84
_PROBATION = 300
# Those two thresholds rise from 0 over this many rows.
_MATURE = 10_000
# Units merge when the cosine of their outputs on the recent rows is above this.
_ALIKE = 0.999
# At full size, a unit that explains less than this share of the noise makes room.
_IDLE = 1e-3
# A candidate covers a random share of the recent rows, measured on this many of them.
_COVERAGES = (0.15, 0.5)
_WIDTH_ROWS = 48

# RAN's least error, its radius at first and at last, in typical distances between
# rows, the rows in which that shrinks by e, and a new width over the distance.
_RAN_ERROR = 0.05
_RAN_RADII, _RAN_DECAY = (1.0, 0.2), 200
_RAN_OVERLAP = 0.87


def _strictness(age: int) -> float:
    """Return the share of the tests' thresholds that a network of this age must meet.

    Units that come early shape the fit best, and there is little evidence for them yet.
    """
    return min(1.0, age / _MATURE)


def _candidates(
    network: FilteredNetwork,
    rows: Array,
    sites: Array,
    coverage: float,
    rng: np.random.Generator,
) -> tuple[Array, Array, Array]:
    """Return units at some of the rows: their parameters, gains, and scaled outputs."""
    features = rows[:, : network.n_features]
    shapes = network.transfer.initialize(
        features[sites], features[-_WIDTH_ROWS:], coverage, rng
    )
    outputs = network.transfer.forward(shapes, features)[0]
    gains = 1 / np.maximum(abs(outputs).max(axis=0), 1e-12)
    return shapes, gains, outputs * gains


def grow_statistically(
    network: FilteredNetwork,
    rows: Array,
    errors: Array,
    curvatures: Array,
    sites: Array,
    birth: int,
    rng: np.random.Generator,
) -> None:
    """Add a unit at one of the surprising rows, if the other rows bear it out.

    One row alone would pass any fixed test now and then, even in pure noise.
    """
    coverage = np.exp(rng.uniform(*np.log(_COVERAGES)))
    shapes, gains, outputs = _candidates(network, rows, sites, coverage, rng)
    others = outputs - outputs.mean(axis=0)
    others[sites, np.arange(len(sites))] = 0
    pulls = np.dot(others.T, errors)
    # The errors' own spread, in place of R, allows for noise that varies.
    spreads = np.dot(
        np.square(others).T, (np.square(errors) + np.mean(np.square(errors), 0)) / 2
    )
    statistics = (np.square(pulls) / (spreads + 1e-300)).max(axis=1)
    best = statistics.argmax()
    if statistics[best] > _strictness(birth) * (
        _EVIDENCE + 2 * np.log(errors.shape[1])
    ):
        weights = pulls[best] / (np.dot(np.square(others[:, best]), curvatures) + 1)
        site = rows[sites[best], : network.n_features]
        network.add_unit(shapes[best], gains[best], weights, site, birth)


def grow_by_distance(
    network: FilteredNetwork,
    rows: Array,
    error: Array,
    birth: int,
    rng: np.random.Generator,
) -> None:
    """Add a unit at the last row as RAN does, if that is wrong and far from any unit."""
    features = rows[:, : network.n_features]
    squares = np.square(features - features[-1]).sum(axis=1)
    typical = np.sqrt(squares.mean())
    radius = typical * max(_RAN_RADII[0] * np.exp(-birth / _RAN_DECAY), _RAN_RADII[1])
    nearest = np.linalg.norm(network.sites - features[-1], axis=1).min(
        initial=2 * typical
    )
    if abs(error).max() > _RAN_ERROR and nearest > radius:
        width = _RAN_OVERLAP * nearest
        coverage = np.mean(np.exp(-squares[-_WIDTH_ROWS:] / width**2))
        shapes, gains, outputs = _candidates(
            network, rows, np.array([-1]), coverage, rng
        )
        # Of a unit that is not 0 elsewhere, the error would be added everywhere.
        weights = error * outputs[-1] * network.transfer.local
        network.add_unit(shapes[0], gains[0], weights, features[-1], birth)


def shrink(network: FilteredNetwork, rows: Array, now: int, *, is_full: bool) -> None:
    """Prune the least salient unit if it is not significant, or merge two that are alike."""
    settled = now - network.births > _PROBATION
    if not settled.any():
        return
    weights = network.split(network.params)[1][:, : network.n_units]
    explained = (np.square(weights) / network.noise[:, None]).sum(
        axis=0
    ) * network.activity
    if network.solver == "lms":  # It keeps no variances, so judge by the recent rows.
        saliences = explained * len(rows)
    else:
        saliences = np.where(is_full & (explained < _IDLE), 0, network.saliences())
    weakest = int(np.where(settled, saliences, np.inf).argmin())
    if saliences[weakest] < _strictness(now) * _SALIENCE * len(network.noise) ** 0.5:
        network.prune_unit(weakest)
        return
    outputs = network.unit_outputs(rows)
    products = np.dot(outputs.T, outputs)
    norms = np.sqrt(products.diagonal() + 1e-3)
    cosines = np.triu(abs(products) / np.outer(norms, norms), 1)
    kept, dropped = map(int, np.unravel_index(cosines.argmax(), cosines.shape))
    ratio = products[kept, dropped] / norms[kept] ** 2
    lost = np.mean(np.square(outputs[:, dropped] - ratio * outputs[:, kept]))
    harmless = (lost * np.square(weights[:, dropped]) < 0.1 * network.noise).all()
    if cosines[kept, dropped] > _ALIKE and harmless:
        network.merge_units(kept, dropped, ratio)
