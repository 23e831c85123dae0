"""The linear readout's loops, which have the rows along the last axis.

They take one group of hidden units, with their part of the readout. With the last group
come the `columns` of the linear term, and the readout's rows for those and for the bias.
An empty `mask` hides nothing.
"""

import numpy as np

from ..._runtime.compile import Kernel
from ..._runtime.scalar import ONE, ZERO
from ..._runtime.typing import Array


@Kernel
def read_out(
    hidden: Array,
    scaling: Array,
    mask: Array,
    columns: Array,
    readout: Array,
    inputs: Array,
    raw: Array,
) -> None:
    """Fill in the readout's `inputs`, and `raw`. `scaling` has each unit's offset and gain."""
    n_units, n_rows = hidden.shape
    for unit in range(n_units):
        offset, gain = scaling[unit, 0], scaling[unit, 1]
        for row in range(n_rows):
            kept = mask[unit, row] if len(mask) else ONE
            inputs[unit, row] = (hidden[unit, row] - offset) * gain * kept
    for i in range(len(inputs) - n_units):
        for row in range(n_rows):
            inputs[n_units + i, row] = columns[i, row] if i < len(columns) else ONE
    np.dot(readout.T, inputs, raw)


@Kernel
def add_share(hidden: Array, scaling: Array, readout: Array, raw: Array) -> None:
    """Add some inputs' share to `raw`, for predictions. `scaling` may be empty."""
    is_scaled = len(scaling) > 0
    # Unlike BLAS, this loop rounds every row alike, so equal rows get equal outputs.
    for output in range(len(raw)):
        for unit in range(len(hidden)):
            offset = scaling[unit, 0] if is_scaled else ZERO
            gain = scaling[unit, 1] if is_scaled else ONE
            weight = gain * readout[unit, output]
            for row in range(hidden.shape[1]):
                raw[output, row] += weight * (hidden[unit, row] - offset)


@Kernel
def pull_back(
    inputs: Array,
    scaling: Array,
    mask: Array,
    readout: Array,
    by_raw: Array,
    by_readout: Array,
    by_hidden: Array,
) -> None:
    """Fill in the gradients of sum(by_raw * raw) in the readout and in the hidden units."""
    np.dot(inputs, by_raw.T, by_readout)
    np.dot(readout[: len(by_hidden)], by_raw, by_hidden)
    for unit in range(len(by_hidden)):
        gain = scaling[unit, 1]
        for row in range(by_hidden.shape[1]):
            by_hidden[unit, row] *= gain * (mask[unit, row] if len(mask) else ONE)
