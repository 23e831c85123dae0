"""From a network to candidate rules: steepen biradial units until they are boxes.

The units are the network's own if it has sparse boxes or plain biradial units. Any other
model is first distilled into plain biradial units.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from .._models.rbf.network import Network
from .._models.rbf.plain import start_network
from .._models.rbf.start import assemble
from .._runtime.migrations.retired.nested import NestedBoxes
from .._runtime.migrations.retired.sparse import SparseBoxes
from .._runtime.progress import quiet
from .._runtime.threads import Workers
from .._runtime.typing import Array, Pass
from .._tables.columns import as_table
from .._tables.encoder import Encoder
from .._tables.sample import Sample
from .._tables.schema import Schema
from .._training.adam import adam
from .._training.losses import SquaredError
from .._training.objective import Data, Trainee
from ..transfer import Biradial
from ._bins import Box
from ._cuts import Scoring
from ._problem import Problem, Slot, stack_stats
from ._teacher import Teacher

#: Units are steepened on at most this many rows.
MAX_ROWS = 3000
# Of the network's own units, the weightiest so many are taken. Distilling makes fewer.
_N_OWN, _N_DISTILLED = 48, 32
# The slope penalty of each round, per unit, against the mean loss.
_GAMMAS = (0.0, 1e-3, 1e-2, 1e-1)
# A round has this many passes over the rows.
_PASSES = 6
_ALPHA = 0.01
# The weight, likewise, of the penalty sum 1 / b that widens windows.
_WIDENING = 3e-3
# A box keeps at most this many of its unit's edges.
_MAX_CONDITIONS = 4
# In a box, a row inside the unit makes up for about two rows outside.
_OUTSIDE_COST = 0.3


@dataclass
class _Steepening(Network, tag="steepening"):
    """A network of one group of boxes, whose gradient has that of further penalties.

    They are gamma sum s^-2 (eq. 37), and a pull of each window's half-width towards
    infinity. Sparse boxes have edges and no windows.
    """

    gamma: float = 0.0

    def forward(self, params: Array, X: Array, mask: Array | None = None) -> Pass:
        raw, vjp = super().forward(params, X, mask)

        def penalized(weights: Array) -> Array:
            gradient, share = vjp(weights), len(X) / self.n_units
            logs, by_logs = (
                self.split(v)[0][0].reshape(self.n_units, 3, -1)
                for v in (params, gradient)
            )
            slopes = 1  # An edge's parameters are [t, log s, d], and a window's [t, log b, log s].
            if isinstance(self.transfers[0], Biradial):
                by_logs[:, 1] -= share * _WIDENING * np.exp(-logs[:, 1])
                slopes = 2
            by_logs[:, slopes] -= share * self.gamma * 2 * np.exp(-2 * logs[:, slopes])
            return gradient

        return raw, penalized


def steepening_rounds(
    network: Network, data: Data, rng: np.random.Generator, n_passes: int = _PASSES
) -> Iterator[Network]:
    """Yield a network after each round of training, as its units turn into boxes."""
    fields = {name: getattr(network, name) for name in network.__dataclass_fields__}
    trainee = Trainee.start(_Steepening(**fields), data, rng, _ALPHA)
    for gamma in _GAMMAS:
        trainee.model = replace(trainee.trained(), gamma=gamma)
        with Workers(1) as workers:
            adam([trainee], n_passes, workers, quiet)
        yield replace(network, params=trainee.params.astype(float))


def imitation(features: Array, outputs: Array) -> Data:
    """Return the task of following a teacher's raw outputs."""
    outputs = (outputs - outputs.mean(axis=0)) / (outputs.std() + 1e-9)
    features, outputs = features.astype(np.float32), outputs.astype(np.float32)
    return Data(
        np.ascontiguousarray(features), outputs, np.ones(len(outputs)), SquaredError()
    )


def fresh_units(
    schema: Schema, cells: Array, outputs: Array, rng: np.random.Generator
) -> tuple[Network, Data, Encoder]:
    """Return biradial units to distil a teacher into, their task, and their encoder."""
    rows = np.arange(len(cells))
    sample = Sample(rows, np.ones(len(rows)), rows)
    encoder = Encoder.fit(schema, cells, sample, warp=True, squeeze=True)
    data, options = (
        imitation(encoder.transform(cells), outputs),
        {"linear": False, "frozen": False},
    )
    units = start_network(
        [Biradial()], _N_DISTILLED, data, encoder.stand_ins, rng, **options
    )
    return units, data, encoder


def _apart(units: Any, params: Array) -> tuple[Any, Array]:
    """Give nested boxes edges of their own, so that they can be chosen one by one."""
    if isinstance(units, NestedBoxes):
        return SparseBoxes.apart(units, params, np.arange(2 * len(params)))
    return units, params


def _own_units(model: Any, X: Any, outputs: Array) -> tuple[Network, Data] | None:
    """Return a network's weightiest boxes with a fresh readout, and their task, if it has any."""
    network = getattr(model, "_network", None)
    if not isinstance(network, Network):
        return None
    groups = [
        _apart(units, own)
        for units, own in zip(
            network.transfers, network.split(network.params)[0], strict=True
        )
    ]
    kind = next(
        (type(u) for u, _ in groups if type(u) in (SparseBoxes, Biradial)), None
    )
    if kind is None:
        return None
    data = imitation(model._encoder.transform(model._schema.read(as_table(X))), outputs)
    readout, sample = network.split(network.params)[1], data.X[:256].astype(float)
    is_own = [type(units) is kind for units, _ in groups]
    effects = network.unit_outputs(sample).std(axis=0) * network.gains
    effects *= np.linalg.norm(readout[: network.n_units], axis=1)
    kept = np.argsort(
        -effects[np.repeat(is_own, network.sizes)].round(6), kind="stable"
    )[:_N_OWN]
    boxes, geometry = zip(*compress(groups, is_own), strict=True)
    units = boxes[0]
    if kind is SparseBoxes:
        units = SparseBoxes(np.vstack([group.features for group in boxes])[kept])
    group = units, np.vstack(geometry)[kept]
    return assemble([group], sample, data, network.stand_ins, linear=False), data


@dataclass
class Units:
    """Gives the boxes of a teacher's steepened units.

    Attributes
    ----------
    teacher : Teacher
    schema, cells : the rules' own reading of the teacher's table
    sources : ndarray of int
        The table's column behind each column of the cells.
    """

    teacher: Teacher
    schema: Schema
    cells: Array
    sources: Array

    def boxes(
        self, problem: Problem, rows: Array, columns: Array, rng: np.random.Generator
    ) -> list[Box]:
        """Return boxes on the bins of a problem, whose targets are the teacher's predictions.

        `rows` are the problem's rows in the table. Units that may lean on any column are
        read on `columns`.
        """
        outputs = problem.targets
        if problem.power:
            outputs = np.log(outputs + 1e-3 * problem.mean)
        teacher, model = self.teacher, self.teacher.final
        found = _own_units(model, teacher.transform(teacher.mix(rows, {})), outputs)
        if found is None:
            schema = Schema([self.schema.fields[k] for k in columns], [])
            found = fresh_units(
                schema, self.cells[np.ix_(rows, columns)], outputs, rng
            )[:2]
        *_, network = found[0], *steepening_rounds(*found, rng)
        tested = [columns] * network.n_units
        if isinstance(units := network.transfers[0], SparseBoxes) and not teacher.steps:
            raw = [model._encoder.columns[own[own >= 0]] for own in units.features]
            tested = [
                np.flatnonzero((self.sources[:, None] == own).any(axis=1))
                for own in raw
            ]
        heights = network.unit_outputs(found[1].X.astype(float)).T
        boxes = {
            box.key: box
            for height, own in zip(heights, tested, strict=True)
            for box in _read_boxes(problem, height > height.max() / 2, own)
        }
        return list(boxes.values())


def _read_boxes(problem: Problem, inside: Array, columns: Array) -> Iterator[Box]:
    """Yield boxes of ever more conditions that match the rows inside a unit.

    An edge that all the rows are on one side of makes no condition. Matching rows, rather
    than converting thresholds, works through any encoding and any Pipeline.
    """
    stats = stack_stats(np.ones(len(inside)), np.zeros((len(inside), 1)))
    stats[:, 0], box = inside - _OUTSIDE_COST, problem.everywhere
    scoring = Scoring(np.array([0.0, 1.0, 0.0]), 0.0, 0.0)
    slot = Slot(problem, stats, scoring, box.covered, refits_rest=False)
    while len(box) < _MAX_CONDITIONS and (tighter := slot.tighten(box, columns)):
        if np.dot(box.covered & ~tighter.covered, stats[:, 0]) > -_OUTSIDE_COST:
            return
        yield (box := tighter)
