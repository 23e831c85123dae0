"""The networks that training starts from, which predict the best constant."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._runtime.threads import Workers
from ..._runtime.typing import Array
from ..._training.objective import Data, Trainee, draw_rows
from ...transfer._base import Rows, Units, fill_missing
from ..constraints import Constraints
from .kinds import Kind, Seed
from .monotone import constrain
from .network import Network

# The penalty on moving such a unit, relative to that on its weight.
_STIFFNESS = 0.4
# The gains scale the units so that their variances add up to the square of this.
_SPREAD = 3.0
#: A local unit starts with this mean output over the rows, as a share of its peak.
COVERAGE = 0.15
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


def grow(trainee: Trainee, n_units: int, constraints: Constraints) -> Network:
    """Return the network with units added, of weight 0, until it has this many."""
    network, rng = trainee.trained(), trainee.rng
    drawn = _draw(trainee.data, trainee.rows, network.stand_ins, rng)
    raw = drawn.predict(network, Workers(1), np.float32)
    seed = Seed(drawn, raw, network.stand_ins, constraints)
    sample = Rows.of(drawn.X[:SAMPLE_ROWS], network.stand_ins)
    groups, (geometry, readout) = list(network.transfers), network.split(network.params)
    counts = np.bincount(np.arange(n_units - network.n_units) % len(groups)).tolist()
    sizes, places, offsets = list(network.sizes), [], []
    for k, count in enumerate(counts):
        groups[k], geometry[k] = _grown(groups[k], geometry[k], count, seed, rng)
        outputs = groups[k]._evaluate(geometry[k].astype(np.float32), sample)[0]
        offsets += list(_unit_offsets(groups[k], outputs[:, -count:], drawn))
        places += [sum(network.sizes[: k + 1])] * count
        sizes[k] += count
    parts = *geometry, np.insert(readout, places, 0, axis=0)
    grown = replace(
        network,
        transfers=groups,
        sizes=sizes,
        params=np.concatenate([part.ravel() for part in parts]),
        offsets=np.insert(network.offsets, places, offsets),
        gains=np.insert(network.gains, places, network.gains[np.subtract(places, 1)]),
    )
    return constrain(grown, constraints.directions)


def _grown(
    units: Any, params: Array, count: int, seed: Seed, rng: np.random.Generator
) -> tuple[Units, Array]:
    """Return a group with more units. A transfer's start where the loss is high."""
    if isinstance(units, Kind):
        return units.grown(params, count, seed, rng)
    centers, sample = seed.worst_rows(count, rng), seed.data.X[:SAMPLE_ROWS]
    added = units.initialize(centers, sample.astype(float), COVERAGE, rng)
    return units, np.vstack([params, added])


def _draw(data: Data, rows: Array, stand_ins: Array, rng: np.random.Generator) -> Data:
    """Return some of the rows, shuffled and without NaN."""
    chosen = rows[draw_rows(data.weights[rows], _SEED_ROWS, rng)]
    drawn = data.take(rng.permutation(chosen))
    drawn.X = fill_missing(drawn.X, stand_ins)
    if len(rows) > _SEED_ROWS:  # The draw has already heeded the weights.
        drawn.weights = np.ones_like(drawn.weights)
    return drawn


def _unit_offsets(units: Units, outputs: Array, data: Data) -> Array:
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
        # Where the sample's rows are all alike, the outputs vary only by rounding.
        variance = max(outputs.var(axis=0).mean(), 1e-4 * np.square(outputs).mean())
        spread = np.sqrt(variance * sum(sizes))
        offsets.append(_unit_offsets(units, outputs, data))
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
