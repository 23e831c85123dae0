"""A network with a covariance over its parameters, to which units come and go."""

from collections import namedtuple
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from .covariance import variances

# The intercept's first variance, for a standardised target. A linear weight's is this over
# the root of the number of features.
_LINEAR_PRIOR = 3.0
# Past this many parameters in a unit, the fast filter keeps only their variances.
_MAX_BLOCK = 48


def block_shapes(
    solver: str, max_units: int, per_unit: int, n_outputs: int, n_inputs: int
) -> tuple[tuple[int, int, int], ...]:
    """Return the shapes of a network's `shape_blocks` and `blocks`."""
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
    of 0, and its parameters have a variance of 0.

    Attributes
    ----------
    params, priors : ndarray of shape (n_params,)
        The units' shapes, then each output's weights; and their first variances, past
        which process noise does not raise them.
    shape_blocks, blocks : ndarray of shape (n_blocks, size, size)
        The covariance. The full filter has one block in all. The fast one has a shape block
        for each unit, and a block for each output's weights, which are too strongly
        correlated to keep apart. LMS has a constant block of size 1 for each parameter.
    noise : ndarray of shape (n_outputs,)
        The variance of each output's noise.
    gains, activity, births : ndarray of shape (max_units,)
        One over a unit's first peak, its mean squared output, and the row that made it.
    sites : ndarray of shape (max_units, n_features)
        Where each unit began.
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
        sizes = block_shapes(solver, max_units, per_unit, n_outputs, len(own))
        shape_blocks, blocks = map(np.zeros, sizes)
        diagonal = variances(blocks)
        diagonal[:] = priors[-diagonal.size :].reshape(diagonal.shape)
        state = (
            np.zeros(len(priors)),
            priors,
            shape_blocks,
            blocks,
            np.ones(n_outputs),
        )
        gains, activity, births = (np.zeros(max_units) for _ in range(3))
        sites = np.zeros((max_units, n_features))
        return cls(*state, gains, activity, births, sites, solver == "lms")

    @cached_property
    def arrays(self) -> "NetworkArrays":
        """The fields, as a kernel takes them. They are only ever changed in place."""
        return NetworkArrays(*[getattr(self, name) for name in self.__match_args__])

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


NetworkArrays = namedtuple("NetworkArrays", [f.name for f in fields(FilteredNetwork)])  # type: ignore[misc]
