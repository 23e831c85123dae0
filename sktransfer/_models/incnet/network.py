"""A network with a covariance over its parameters, to which units come and go."""

from dataclasses import dataclass

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ...transfer import Transfer
from . import kalman
from .covariance import Covariance

# Variances at the start, for standardised features and targets.
_SHAPE_PRIOR = 0.25
_WEIGHT_PRIOR = 3.0
# Past this many parameters in a unit, the fast filter keeps only their variances.
_MAX_BLOCK = 300


def shape_block(per_unit: int) -> int:
    """Return the size of the fast filter's blocks for the units' shapes."""
    return per_unit if 0 < per_unit <= _MAX_BLOCK else 1


@dataclass
class FilteredNetwork(Record, tag="filtered_network"):
    """raw = [gains * units(features), encoded row] @ readout'.

    Attributes
    ----------
    transfer : Transfer
    solver : {"ekf", "fast_ekf", "lms"}
        The fast filter has a block for each unit's shape and one for each output's
        weights, which are too strongly correlated to keep apart.
    n_features : int
    params, priors : ndarray of shape (n_params,)
        The units' parameters, then the readout row by row; and their first variances,
        past which process noise does not raise them.
    covariance : Covariance
    noise : ndarray of shape (n_outputs,)
        The variance of each output's noise.
    gains, activity, births : ndarray of shape (n_units,)
        One over a unit's first peak, its mean squared output, and the row that made it.
    sites : ndarray of shape (n_units, n_features)
        Where each unit began.
    """

    transfer: Transfer
    solver: str
    n_features: int
    params: Array
    priors: Array
    covariance: Covariance
    noise: Array
    gains: Array
    activity: Array
    births: Array
    sites: Array

    @classmethod
    def empty(
        cls, transfer: Transfer, solver: str, n_features: int, n_outputs: int
    ) -> "FilteredNetwork":
        """Return a network with no unit and no input, which `widen` gives it."""
        none, covariance = np.empty(0), Covariance(np.empty(0), np.zeros(1, int))
        sites, noise = np.empty((0, n_features)), np.ones(n_outputs)
        state = (none, none, covariance, noise, none, none, none, sites)
        return cls(transfer, solver, n_features, *state)

    @property
    def n_units(self) -> int:
        """The number of hidden units."""
        return len(self.gains)

    def split(self, values: Array) -> tuple[Array, Array]:
        """Return views of one value per parameter, by unit and by output."""
        per_unit = self.transfer.n_params(self.n_features)
        cut = self.n_units * per_unit
        by_output = values[cut:].reshape(
            len(self.noise), (len(values) - cut) // len(self.noise)
        )
        return values[:cut].reshape(self.n_units, per_unit), by_output

    def unit_outputs(self, rows: Array) -> Array:
        """Return the units' outputs, after their gains, for encoded rows."""
        if not self.n_units:
            return np.empty((len(rows), 0))
        geometry = self.split(self.params)[0]
        return (
            self.transfer.forward(geometry, rows[:, : self.n_features])[0] * self.gains
        )

    def predict(self, rows: Array) -> Array:
        """Return the raw outputs for encoded rows."""
        inputs = np.concatenate([self.unit_outputs(rows), rows], axis=1)
        return np.dot(inputs, self.split(self.params)[1].T)

    def _linearize(self, row: Array) -> tuple[Array, Array]:
        """Return the units' outputs for one row, and their derivatives."""
        if not self.n_units:
            return np.empty(0), np.empty((0, 1))
        geometry = self.params[: self.n_units * self.transfer.n_params(self.n_features)]
        features = row[None, : self.n_features]
        outputs, vjp = self.transfer.forward(
            geometry.reshape(self.n_units, -1), features
        )
        slopes = vjp(np.ones(outputs.shape))
        return np.ascontiguousarray(outputs[0]), np.ascontiguousarray(slopes)

    def learn(self, row: Array, y: Array, settings: Array) -> tuple[float, float]:
        """Filter one encoded row; see `kalman.update`."""
        covariance = self.covariance
        return kalman.update(
            self.params,
            covariance.cells,
            covariance.bounds,
            self.priors,
            self.gains,
            *self._linearize(row),
            row,
            y,
            self.noise,
            self.activity,
            settings,
        )

    def uncertainty(self, rows: Array) -> Array:
        """Return the variance that the parameters' own gives each raw output."""
        variances = np.zeros((len(rows), len(self.noise)))
        state = (self.params, self.covariance.cells, self.covariance.bounds, self.gains)
        for row, out in (
            zip(rows, variances, strict=True) if self.solver != "lms" else ()
        ):
            kalman.output_variances(*state, *self._linearize(row), row, out)
        return variances

    def _rearrange(self, geometry: Array, readout: Array) -> Array:
        """Keep the parameters with these indices, with -1 for a new one. Return those."""
        sources = np.r_[geometry.ravel(), readout.ravel()]
        is_shape = np.arange(len(sources)) < geometry.size
        self.priors = np.where(is_shape, _SHAPE_PRIOR, _WEIGHT_PRIOR)
        self.params = np.append(self.params, 0.0)[sources]
        block = shape_block(geometry.shape[1])
        blocks = [block] * (geometry.size // block) + [len(part) for part in readout]
        sizes = {"ekf": [len(sources)], "fast_ekf": blocks, "lms": [1] * len(sources)}
        bounds = np.cumsum([0, *sizes[self.solver]])
        self.covariance = self.covariance.rearranged(sources, self.priors, bounds)
        return np.flatnonzero(sources < 0)

    def indices(self) -> tuple[Array, Array]:
        """Return each parameter's index, by unit and by output."""
        return self.split(np.arange(len(self.params)))

    def widen(self, width: int) -> None:
        """Give the readout weights, at 0, for encoded rows of this many values."""
        geometry, readout = self.indices()
        if extra := width + self.n_units - readout.shape[1]:
            self._rearrange(
                geometry, np.pad(readout, [(0, 0), (0, extra)], constant_values=-1)
            )

    def add_unit(
        self, shape: Array, gain: float, weights: Array, site: Array, birth: int
    ) -> None:
        """Add a unit, with its weight for each output."""
        geometry, readout = self.indices()
        geometry = np.vstack([geometry, np.full(len(shape), -1)])
        fresh = self._rearrange(geometry, np.insert(readout, self.n_units, -1, axis=1))
        self.params[fresh] = np.r_[shape, weights]
        if self.solver != "lms":  # A weight is known to within the error that it mends.
            variances = np.minimum(_WEIGHT_PRIOR, np.square(weights) + 2 * self.noise)
            self.covariance.cells[
                self.covariance.diagonal_cells()[fresh[len(shape) :]]
            ] = variances
        self.gains, self.births = (
            np.append(self.gains, gain),
            np.append(self.births, birth),
        )
        self.activity, self.sites = (
            np.append(self.activity, 0.1),
            np.vstack([self.sites, site]),
        )

    def _remove_unit(self, unit: int) -> None:
        geometry, readout = self.indices()
        self._rearrange(
            np.delete(geometry, unit, axis=0), np.delete(readout, unit, axis=1)
        )
        for name in ("gains", "activity", "births", "sites"):
            setattr(self, name, np.delete(getattr(self, name), unit, axis=0))

    def saliences(self) -> Array:
        """Return each unit's w^2 / P_ww, summed over the outputs."""
        weights = self.indices()[1][:, : self.n_units]
        variances = self.covariance.cells[self.covariance.diagonal_cells()[weights]]
        return (np.square(self.params[weights]) / variances).sum(axis=0)

    def prune_unit(self, unit: int) -> None:
        """Remove a unit, and correct the other weights by -(w_i / P_ii) P[:, i]."""
        for weights in self.indices()[1]:
            first, block = self.covariance.block_of(weights[unit])
            own = weights[unit] - first
            shift = np.zeros(len(self.params))
            shift[first : first + len(block)] = block[own] / block[own, own]
            # The shapes are left alone: the correction is linear, and they are not.
            self.params[weights] -= self.params[weights[unit]] * shift[weights]
        self._remove_unit(unit)

    def merge_units(self, kept: int, dropped: int, ratio: float) -> None:
        """Fold into one unit another, whose output is `ratio` times its own."""
        for weights in self.indices()[1]:
            self.params[weights[kept]] += ratio * self.params[weights[dropped]]
            if self.solver != "lms":
                first, block = self.covariance.block_of(weights[kept])
                a, b = weights[kept] - first, weights[dropped] - first
                block[a] += ratio * block[b]
                block[:, a] += ratio * block[:, b]
        self._remove_unit(dropped)

    def forget(self, share: float) -> None:
        """Move the units' weights, and the covariance, a share of the way to the prior.

        Left as they were, outdated units would learn to cancel each other and stay.
        """
        self.split(self.params)[1][:, : self.n_units] *= 1 - share
        if self.solver != "lms":
            self.covariance.cells *= 1 - share
            diagonal = self.covariance.diagonal_cells()
            self.covariance.cells[diagonal] += share * self.priors
