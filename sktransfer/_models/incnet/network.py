"""A network with a covariance over its parameters, to which units come and go."""

from collections import namedtuple
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from .covariance import variances

# The intercept's prior variance, for a standardised target. A linear weight's is this over
# the root of the number of features.
_LINEAR_PRIOR = 3.0
# The prior variance of each parameter of a unit's shape.
_SHAPE_PRIOR = 0.25
# The prior variance of a unit's weight.
_WEIGHT_PRIOR = 20.0
# Past this many parameters in a unit, the fast filter keeps only their variances.
_MAX_BLOCK = 48
# A unit goes when its w^2 / P_ww is below this: chi-square's 95% quantile.
_SALIENCE = 3.84
# It is not tested until it is this many rows old.
_PROBATION = 300
# At full size, a unit that explains less than this share of the noise makes room.
_IDLE = 1e-3


def block_shapes(
    solver: str, max_units: int, per_unit: int, n_outputs: int, n_features: int
) -> tuple[tuple[int, int, int], ...]:
    """Return the shapes of a network's `shape_blocks` and `blocks`."""
    n_inputs = max_units + n_features + 1
    n_shapes, n_weights = max_units * per_unit, n_outputs * n_inputs
    if solver == "ekf":
        return (0, 1, 1), (1, n_shapes + n_weights, n_shapes + n_weights)
    is_fast = solver == "fast_ekf"
    a = per_unit if is_fast and 0 < per_unit <= _MAX_BLOCK else 1
    b = n_inputs if is_fast else 1
    return (n_shapes // a, a, a), (n_weights // b, b, b)


@dataclass
class FilteredNetwork(Record, tag="filtered_network"):
    """raw = weights @ [gains * gates * units(features), features, 1] + the levels' effects.

    There is a place for each of `max_units` units from the start. A free place has a gain
    of 0, and its parameters have a variance of 0. The arrays only ever change in place.

    Attributes
    ----------
    params, priors : ndarray of shape (n_params,)
        The units' shapes, then each output's weights; and their prior variances, past
        which process noise does not raise them.
    shape_blocks, blocks : ndarray of shape (n_blocks, size, size)
        The covariance. The full filter has one block in all. The fast one has a shape block
        for each unit, and a block for each output's weights, which are too strongly
        correlated to keep apart. LMS has a constant block of size 1 for each parameter.
    noise : ndarray of shape (n_outputs,)
        The variance of each output's noise.
    gains, activity, births : ndarray of shape (max_units,)
        One over a unit's first peak, its mean squared output, and the age when it came.
    sites : ndarray of shape (max_units, n_features)
        Where RAN started each unit.
    is_lms : bool
    """

    params: Array
    priors: Array
    shape_blocks: Array
    blocks: Array
    noise: Array
    gains: Array
    activity: Array
    births: Array
    sites: Array
    is_lms: bool

    @classmethod
    def empty(
        cls, solver: str, max_units: int, per_unit: int, n_outputs: int, n_features: int
    ) -> "FilteredNetwork":
        """Return a network with no unit."""
        linear = _LINEAR_PRIOR / n_features**0.5
        own = np.repeat([0, linear, _LINEAR_PRIOR], [max_units, n_features, 1])
        priors = np.r_[np.zeros(max_units * per_unit), np.tile(own, n_outputs)]
        sizes = block_shapes(solver, max_units, per_unit, n_outputs, n_features)
        shape_blocks, blocks = map(np.zeros, sizes)
        diagonal = variances(blocks)
        diagonal[:] = priors[-diagonal.size :].reshape(diagonal.shape)
        params, noise = np.zeros(len(priors)), np.ones(n_outputs)
        by_unit = map(np.zeros, [max_units] * 3 + [(max_units, n_features)])
        arrays: Any = params, priors, shape_blocks, blocks, noise, *by_unit
        return cls(*arrays, is_lms=solver == "lms")  # type: ignore[misc]

    @cached_property
    def arrays(self) -> tuple[Any, ...]:
        """The fields, as a kernel takes them."""
        return tuple(getattr(self, name) for name in self.__match_args__)

    @property
    def units(self) -> Array:
        """The places that hold a unit."""
        return self.gains.nonzero()[0]

    def split(self, values: Array) -> tuple[Array, Array]:
        """Return views of one value per parameter: the shapes, and the weights."""
        (max_units, n_features), n_outputs = self.sites.shape, len(self.noise)
        cut = len(values) - n_outputs * (max_units + n_features + 1)
        shapes = values[:cut].reshape(max_units, cut // max(max_units, 1))
        return shapes, values[cut:].reshape(n_outputs, -1)

    @cached_property
    def _positions(self) -> list[tuple[Array, ...]]:
        """For the shapes, and for the weights by input: the blocks that hold their
        covariances, and each parameter's block and its row in that."""
        shapes, weights = self.split(np.arange(len(self.params)))
        is_full = not len(self.shape_blocks)
        own = self.blocks if is_full else self.shape_blocks
        weights = weights.T - (0 if is_full else shapes.size)
        pairs = (own, shapes), (self.blocks, weights)
        return [(blocks, *divmod(index, blocks.shape[1])) for blocks, index in pairs]

    def _set(self, unit: int, gain: float, shape: Any, weights: Any) -> None:
        """Give a place parameters that are independent of all others."""
        # A new weight is known to within the error that it mends.
        first = np.minimum(weights * weights + 2 * self.noise, _WEIGHT_PRIOR)
        own = _SHAPE_PRIOR, _WEIGHT_PRIOR if self.is_lms else first
        for (blocks, block, row), variance in zip(self._positions, own, strict=True):
            b, i = block[unit], row[unit]
            blocks[b, i] = blocks[b, :, i] = 0
            blocks[b, i, i] = variance if gain else 0
        priors = (_SHAPE_PRIOR, _WEIGHT_PRIOR) if gain else (0, 0)
        for array, values in ((self.params, (shape, weights)), (self.priors, priors)):
            by_unit, by_output = self.split(array)
            by_unit[unit], by_output[:, unit] = values
        self.gains[unit] = gain

    def add(self, shape: Array, weights: Array, gain: float, birth: int) -> int:
        """Add a unit, and return its place."""
        unit = int(self.gains.argmin())
        self._set(unit, gain, shape, weights)
        self.activity[unit], self.births[unit] = 0.1, birth
        return unit

    def prune(self, age: int, n_rows: int, strictness: float) -> None:
        """Remove the least salient unit, if its weights are not significant."""
        units = (self.gains * (self.births < age - _PROBATION)).nonzero()[0]
        if not len(units):
            return
        squares = np.square(self.split(self.params)[1].T[units])
        explained = (squares / self.noise).sum(axis=1) * self.activity[units]
        if self.is_lms:  # It keeps no variances, so judge by the recent rows.
            saliences = explained * n_rows
        else:
            blocks, block, row = self._positions[1]
            saliences = (squares / variances(blocks)[block, row][units]).sum(axis=1)
            saliences[explained < _IDLE * self.gains.all()] = 0
        if saliences.min() < strictness * _SALIENCE * len(self.noise) ** 0.5:
            self._remove(units[saliences.argmin()])

    def _remove(self, unit: int) -> None:
        """Remove a unit, and correct the other weights by -(w_i / P_ii) P[:, i].

        The shapes are left alone: the correction is linear, and they are not. Of two
        units that are alike, this gives one the other's weights, and so merges them.
        """
        if not self.is_lms:
            blocks, block, row = self._positions[1]
            weights = self.split(self.params)[1]
            covariances = blocks[block, row, row[unit]]
            weights -= (weights[:, unit] / covariances[unit] * covariances).T
        self._set(unit, 0, 0, 0)

    def forget(self, share: float) -> None:
        """Move the units' weights, and the covariance, a share of the way to the prior.

        Left as they were, outdated units would learn to cancel each other and stay.
        """
        self.split(self.params)[1][:, : len(self.gains)] *= 1 - share
        priors = np.split(self.priors, [variances(self.shape_blocks).size])
        for blocks, own in zip((self.shape_blocks, self.blocks), priors, strict=True):
            blocks *= 1 - share
            variances(blocks)[:] += share * own.reshape(blocks.shape[:2])


NetworkArrays = namedtuple("NetworkArrays", [f.name for f in fields(FilteredNetwork)])  # type: ignore[misc]
