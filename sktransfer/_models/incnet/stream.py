"""Everything that IncNet remembers, and what it predicts from that."""

from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ..._training.extrapolation import Extrapolation
from ...transfer import Biradial, Transfer
from . import forward, noise
from .arrays import State
from .history import History
from .inputs import StreamEncoder, robust_scales
from .levels import Levels
from .network import FilteredNetwork

#: The rows kept as evidence.
MEMORY = 256
# Past a column's range the target may change by about this much, both standardised.
_UNSEEN_SLOPE = 0.5


def _copied(record: Any) -> Any:
    """Copy a record, with its records, arrays and flat lists, more quickly than `deepcopy`."""
    values = [getattr(record, name) for name in record.__match_args__]
    for i, value in enumerate(values):
        if type(value) in (np.ndarray, list):
            values[i] = value.copy()
        elif isinstance(value, Record):
            values[i] = _copied(value)
    return type(record)(*values)


def least_scales(origins: Array) -> Array:
    """Return the scales of constant targets."""
    return 1e-12 * abs(origins) + 1e-100


@dataclass
class Stream(Record, tag="stream"):
    """A network that learns from raw cells and raw targets, one row at a time.

    A row of targets has a class's index, or a value per output, and then the row's weight.

    Attributes
    ----------
    categorical, blank : ndarray of shape (n_columns,)
        Whether a column is a category, and whether it has had only missing cells.
    memory, targets, scores : ndarray of MEMORY rows
        The latest rows, in a ring: their cells, their targets, and their squared error
        and e^2 / R_y just before they were learned.
    target_scales : ndarray of shape (2, n_outputs)
        Each output's origin and scale.
    running : ndarray
        See `noise`.
    n_rows, age : int
        The rows learned so far, and those that the present network has learned.
    has_scales : bool
        Whether the scales came from a whole table, and need no warming up.
    agility : float
        Scales the process noise.
    """

    transfer: Transfer
    solver: str
    max_units: int
    statistical: bool
    is_classifier: bool
    seed: int
    categorical: Array
    blank: Array
    memory: Array
    targets: Array
    scores: Array
    target_scales: Array
    levels: Levels
    encoder: StreamEncoder
    extrapolation: Extrapolation
    network: FilteredNetwork
    running: Array
    history: History = field(default_factory=History)
    n_rows: int = 0
    age: int = 0
    has_scales: bool = False
    agility: float = 1.0

    @classmethod
    def begin(
        cls,
        transfer: Transfer,
        solver: str,
        n_columns: int,
        n_outputs: int,
        *,
        max_units: int,
        statistical: bool,
        is_classifier: bool,
        seed: int,
    ) -> "Stream":
        """Return a stream before its first row."""
        options = (transfer, solver, max_units, statistical, is_classifier, seed)
        flags = np.zeros(n_columns, bool), np.ones(n_columns, bool)
        widths = n_columns, 1 + (1 if is_classifier else n_outputs), 2
        rings = [np.zeros((MEMORY, width)) for width in widths]
        scales = np.outer([0.0, 1.0], np.ones(n_outputs))
        levels = Levels.empty(np.arange(n_columns + 1), max_units + n_outputs)
        known: tuple[Any, ...] = (*options, *flags, *rings, scales, levels)
        stream = cls(*known, *[None] * 4)  # `restart` sets these.
        stream.restart(np.full((1, n_columns), np.nan), stream.targets[:1, :-1])
        stream.target_scales = scales
        return stream

    @property
    def arrays(self) -> State:
        """The stream, its network and its levels, as a kernel takes them."""
        encoder, ranges = self.encoder, self.extrapolation
        own = (
            self.memory,
            self.targets,
            self.scores,
            self.blank,
            encoder.origins,
            encoder.scales,
            encoder.places,
            ranges.lows,
            ranges.highs,
            self.target_scales,
            self.running,
            self.is_classifier,
        )
        return own, self.network.arrays[:], self.levels.arrays[:]

    @property
    def is_biradial(self) -> bool:
        """Whether the kernels can evaluate the units themselves."""
        return type(self.transfer) is Biradial

    def copy(self) -> "Stream":
        """Return a copy that shares no array with this one."""
        return _copied(self)

    def admit(self, categorical: Array, counts: Array) -> None:
        """Make room for this many levels in each column."""
        self.categorical, self.levels = categorical, self.levels.widened(counts)
        self.encoder.scales[categorical] = -1

    def restart(self, cells: Array, y: Array) -> None:
        """Take the scales from some rows, and start a network on them."""
        n_features, n_outputs = cells.shape[1], self.target_scales.shape[1]
        sizes = (
            self.max_units,
            self.transfer.n_params(n_features),
            n_outputs,
            n_features,
        )
        self.network = FilteredNetwork.empty(self.solver, *sizes)
        self.levels = Levels.empty(self.levels.starts, self.max_units + n_outputs)
        self.encoder = StreamEncoder.fit(cells, self.categorical)
        self.extrapolation = Extrapolation.levelling_off(
            cells, np.arange(len(cells)), ~self.categorical
        )
        self.running, self.age = noise.start_running(n_outputs), 0
        if not self.is_classifier:
            origins, scales = robust_scales(y)
            scales = np.maximum(scales, least_scales(origins))
            self.target_scales = np.array([origins, scales])

    def outlier_bounds(self) -> Array:
        """Return each output's greatest standardised error that counts in full."""
        variances = enumerate(self.network.noise.tolist())
        return np.sqrt([noise.error_bound(self.running, *each) for each in variances])

    def linearize(self, features: Array) -> tuple[Array, Array]:
        """Return the units' outputs for one row, and their derivatives."""
        network = self.network
        shapes = network.split(network.params)[0]
        outputs, slopes = np.zeros(len(shapes)), np.zeros(shapes.shape)
        if len(units := network.units):
            found, vjp = self.transfer.forward(shapes[units], features[None])
            outputs[units], slopes[units] = found[0], vjp(np.ones(found.shape))
        return outputs, slopes

    def unit_outputs(self, features: Array) -> Array:
        """Return the units' outputs before their gains and gates, in a column per place."""
        network, outputs = self.network, np.zeros((len(features), self.max_units))
        if len(units := network.units):
            shapes = network.split(network.params)[0][units].astype(features.dtype)
            outputs[:, units] = self.transfer.forward(shapes, features)[0]
        return outputs

    def evaluate(self, cells: Array) -> tuple[Array, Array]:
        """Return the raw outputs, and the units' outputs after their gains and gates."""
        cells = np.array(cells, float, order="C")  # Another layout would compile anew.
        features = self.encoder.transform(cells)
        units = self.unit_outputs(features)
        raw = np.empty((len(cells), len(self.network.noise)))
        forward.predict(cells, features, units, self.arrays, raw)
        return raw, units

    def raw(self, cells: Array) -> Array:
        """Return the standardised target, or a classifier's logits."""
        ranges = self.extrapolation
        if len(cells) == 1 and self.is_biradial and not len(ranges.columns):
            raw = np.empty((1, len(self.network.noise)))
            forward.predict_row(np.array(cells, float), self.arrays, raw)
            return raw
        network = SimpleNamespace(predict=lambda inside: self.evaluate(inside)[0])
        return ranges.apply(network, np.asarray, cells)

    def predict(self, cells: Array) -> Array:
        """Return the target, or a classifier's logits."""
        raw = self.raw(cells)
        if self.is_classifier:
            return raw
        values = raw * self.target_scales[1] + self.target_scales[0]
        return np.maximum(values, self.running[noise.FLOOR])

    def deviations(self, cells: Array) -> Array:
        """Return the standard deviation of the target about the prediction."""
        network, scales = self.network, self.encoder.scales
        inside = np.ascontiguousarray(self.extrapolation.clip(cells), float)
        variances = np.zeros((len(cells), len(network.noise)))
        rows = zip(inside, self.encoder.transform(inside), variances, strict=True)
        for row, features, out in () if network.is_lms else rows:
            given = self.linearize(features)
            forward.predict_variances(row, features, self.arrays, *given, out)
        past = np.fmax(abs(cells - inside), 0)[:, scales > 0]
        with np.errstate(over="ignore"):
            past = np.minimum(_UNSEEN_SLOPE * past / scales[scales > 0], 1e50)
        variances += network.noise + np.square(past).sum(axis=1, keepdims=True)
        return np.sqrt(variances) * self.target_scales[1]
