"""The networks that training starts from, which predict the best constant."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._runtime.threads import Workers
from ..._runtime.typing import Array
from ..._training.objective import Data, Trainee, draw_rows
from ...transfer._base import Rows, Units, fill_missing
from ..constraints import Constraints
from .kinds import Kind, Seed
from .network import Network

# The penalty on moving such a unit, relative to that on its weight.
_STIFFNESS = 0.4
# The gains scale the units so that their variances add up to the square of this.
_SPREAD = 3.0
#: Widths and gains are measured on this many rows.
SAMPLE_ROWS = 256
# New units start from this many rows.
_SEED_ROWS = 2000


def start_kind(
    kind: type[Kind],
    n_units: int,
    data: Data,
    rows: Array,
    stand_ins: Array,
    rng: np.random.Generator,
    constraints: Constraints,
    *,
    linear: bool,
) -> Network:
    """Return a network of one of the blend's kinds, which has seen only some rows."""
    drawn = _draw(data, rows, stand_ins, rng)
    raw = drawn.plus_offset(np.tile(data.baseline, (len(drawn), 1)))
    seed = Seed(drawn, raw, stand_ins, constraints)
    group, sample = kind.start(n_units, seed, rng), drawn.X[:SAMPLE_ROWS]
    return assemble([group], sample, data, stand_ins, linear=linear)


def seed_from(trainee: Trainee, constraints: Constraints) -> Seed:
    """Return some of a network's rows, and its outputs for them, to place new units by."""
    network = trainee.trained()
    drawn = _draw(trainee.data, trainee.rows, network.stand_ins, trainee.rng)
    return Seed(
        drawn,
        drawn.predict(network, Workers(1), np.float32),
        network.stand_ins,
        constraints,
    )


def grow(trainee: Trainee, n_units: int, constraints: Constraints) -> Network:
    """Return a blend's network with units added, of weight 0, until it has this many."""
    network, rng = trainee.trained(), trainee.rng
    count = n_units - network.n_units
    (kind,) = network.transfers
    seed = seed_from(trainee, constraints)
    (own,), readout = network.split(network.params)
    kind, own = kind.grown(own, count, seed, rng)
    sample = Rows.of(seed.data.X[:SAMPLE_ROWS], network.stand_ins)
    added = kind._evaluate(own.astype(np.float32), sample)[0][:, network.n_units :]
    readout = np.insert(readout, [network.n_units] * count, 0, axis=0)
    return replace(
        network,
        transfers=[kind],
        sizes=[n_units],
        params=np.r_[own.ravel(), readout.ravel()],
        signs=None,
        offsets=np.r_[network.offsets, unit_offsets(kind, added, seed.data)],
        gains=np.full(n_units, network.gains[0]),
    )


def _draw(data: Data, rows: Array, stand_ins: Array, rng: np.random.Generator) -> Data:
    """Return some of the rows, shuffled and without NaN."""
    drawn = data.take(
        rng.permutation(rows[draw_rows(data.weights[rows], _SEED_ROWS, rng)])
    )
    drawn.X = fill_missing(drawn.X, stand_ins)
    if len(rows) > _SEED_ROWS:  # The draw has already heeded the weights.
        drawn.weights = np.ones_like(drawn.weights)
    return drawn


def unit_offsets(units: Units, outputs: Array, data: Data) -> Array:
    """Return what is taken off each unit's output."""
    # Dropout adds less noise to a numeric output if local units rest at 0.
    return outputs.mean(axis=0) * (data.loss.has_classes or not units.local)


def assemble(
    groups: Sequence[tuple[Units, Array]],
    sample: Array,
    data: Data,
    stand_ins: Array,
    *,
    linear: bool,
    frozen: bool = False,
) -> Network:
    """Scale some units on a sample of rows, and add a readout of the best constant."""
    rows = Rows.of(sample, stand_ins)
    hidden = [
        units._evaluate(own.astype(sample.dtype), rows)[0] for units, own in groups
    ]
    sizes = [outputs.shape[1] for outputs in hidden]
    offsets, gains = [], []
    for (units, _), outputs in zip(groups, hidden, strict=True):
        spread = np.sqrt(outputs.var(axis=0).mean() * sum(sizes))
        offsets.append(unit_offsets(units, outputs, data))
        gains.append(_SPREAD / spread if spread > 1e-12 else 1.0)
    readout = np.zeros((sum(sizes) + linear * len(stand_ins) + 1, len(data.baseline)))
    readout[-1] = data.baseline
    return Network(
        [units for units, _ in groups],
        sizes,
        np.concatenate([*(own.ravel() for _, own in groups), readout.ravel()]),
        np.concatenate(offsets),
        np.repeat(gains, sizes),
        stand_ins,
        _STIFFNESS,
        linear,
        frozen,
    )
