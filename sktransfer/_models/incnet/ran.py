"""The resource-allocating network's rule for adding a unit, which IncNet is compared with."""

import numpy as np

from ..._runtime.typing import Array
from .review import find_errors
from .stream import Stream
from .units import add_unit

# The least standardised error that adds a unit.
_LEAST_ERROR = 0.05
# The least distance from any unit at first and at last, in typical distances between rows.
_RADII = (1.0, 0.2)
# The rows in which that radius shrinks by e.
_DECAY = 200
# A new unit's width over its distance from the nearest one.
_OVERLAP = 0.87


def grow(stream: Stream, places: Array, rng: np.random.Generator) -> None:
    """Add a unit at the last of the ring's places, if it is wrong and far from any unit."""
    network, transfer = stream.network, stream.transfer
    features = stream.encoder.transform(stream.memory[places])
    squares = np.square(features - features[-1]).sum(axis=1)
    typical = np.sqrt(squares.mean())
    radius = typical * max(_RADII[0] * np.exp(-stream.age / _DECAY), _RADII[1])
    distances = np.linalg.norm(network.sites[network.units] - features[-1], axis=1)
    nearest = distances.min(initial=2 * typical)
    if nearest <= radius:
        return
    raw = stream.evaluate(stream.memory[places[-1:]])[0]
    error = find_errors(raw, places[-1:], stream.arrays)[0][:, 0]
    if abs(error).max() > _LEAST_ERROR:
        coverage = np.mean(np.exp(-squares / (_OVERLAP * nearest) ** 2))
        shapes = transfer.initialize(features[-1:], features, coverage, rng)
        outputs = transfer.forward(shapes, features)[0][:, 0]
        gain = 1 / max(float(abs(outputs).max()), 1e-12)
        # Of a unit that is not 0 elsewhere, the error would be added everywhere.
        weights = error * gain * outputs[-1] * transfer.local
        values = np.r_[shapes[0], weights]
        add_unit(values, network.arrays, gain, features[-1], stream.age)
