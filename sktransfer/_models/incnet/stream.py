"""Everything that IncNet remembers, and what it predicts from that."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ...transfer import Biradial, Transfer
from . import forward, noise
from .history import History
from .inputs import StreamEncoder, robust_scales
from .levels import Levels
from .network import FilteredNetwork
from .trends import Trends

#: The rows kept as evidence.
MEMORY = 256
# Past a column's range the target may change by about this much, both standardised.
_UNSEEN_SLOPE = 0.5
_NO_FEATURES = np.empty((0, 0))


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
    blank : ndarray of shape (n_columns,)
        Whether a column has had only missing cells.
    memory, targets, scores : ndarray of MEMORY rows
        The latest rows, in a ring: their cells, their targets, and their squared error
        and e^2 / R_y just before they were learned.
    target_scales : ndarray of shape (2, n_outputs)
        Each output's origin and scale.
    running : ndarray
        See `noise`.
    n_rows, age : int
        The rows learned so far, and those that the present network has learned.
    n_erased : int
        The ring holds none of this many first rows.
    has_scales : bool
        Whether the scales came from a whole table, and need no warming up.
    drift_scale : float
        Scales the process noise.
    """

    transfer: Transfer
    solver: str
    max_units: int
    statistical: bool
    is_classifier: bool
    seed: int
    blank: Array
    memory: Array
    targets: Array
    scores: Array
    target_scales: Array
    levels: Levels
    encoder: StreamEncoder
    network: FilteredNetwork = None  # type: ignore[assignment]  # `restart` sets it.
    running: Array = None  # type: ignore[assignment]
    history: History = field(default_factory=History)
    trends: Trends | None = None
    n_rows: int = 0
    age: int = 0
    n_erased: int = 0
    has_scales: bool = False
    drift_scale: float = 1.0

    @classmethod
    def begin(cls, n_columns: int, n_outputs: int, **options: Any) -> "Stream":
        """Return a stream before its first row. `options` are the first six fields."""
        n_values = 1 if options["is_classifier"] else n_outputs
        cells = np.full((MEMORY, n_columns), np.nan)
        stream = cls(
            **options,
            blank=np.ones(n_columns, bool),
            memory=cells,
            targets=np.zeros((MEMORY, n_values + 1)),
            scores=np.zeros((MEMORY, 2)),
            target_scales=np.outer([0.0, 1.0], np.ones(n_outputs)),
            levels=Levels.empty(np.arange(n_columns + 1), 0),
            encoder=StreamEncoder.fit(cells[:1], np.zeros(n_columns, bool)),
        )
        stream.restart(cells[:1])
        return stream

    @property
    def arrays(self) -> forward.State:
        """The stream and its parts, as a kernel takes them."""
        own = self.blank, self.target_scales, self.running, self.is_classifier
        return own, self.encoder.arrays, self.network.arrays, self.levels.arrays

    @property
    def is_biradial(self) -> bool:
        """Whether the kernels can evaluate the units themselves."""
        return type(self.transfer) is Biradial

    def copy(self) -> "Stream":
        """Return a copy that shares no array with this one."""
        return _copied(self)

    def make_rng(self) -> np.random.Generator:
        """Return random numbers that do not depend on how the stream was cut."""
        return np.random.default_rng([self.seed, self.age])

    def recent(self, count: int, stop: int) -> Array:
        """Return the ring's places of up to `count` rows before row `stop`, oldest first."""
        return np.arange(max(self.n_erased, stop - count), stop) % MEMORY

    def restart(self, cells: Array, y: Array | None = None) -> None:
        """Take the scales from some rows, and start a network on them."""
        n_features, n_outputs = cells.shape[1], self.target_scales.shape[1]
        sizes = self.max_units, self.transfer.n_params(n_features), n_outputs
        self.network = FilteredNetwork.empty(self.solver, *sizes, n_features)
        self.levels = Levels.empty(self.levels.starts, self.max_units + n_outputs)
        self.encoder = StreamEncoder.fit(cells, self.encoder.scales < 0)
        self.running, self.age, self.trends = noise.start_running(n_outputs), 0, None
        if y is not None and not self.is_classifier:
            origins, scales = robust_scales(y)
            scales = np.maximum(scales, least_scales(origins))
            self.target_scales = np.array([origins, scales])

    def linearize(self, features: Array) -> tuple[Array, Array]:
        """Return the units' outputs for one row, and their derivatives."""
        shapes = self.network.split(self.network.params)[0]
        outputs, slopes = np.zeros(len(shapes)), np.zeros(shapes.shape)
        if len(units := self.network.units):
            found, vjp = self.transfer.forward(shapes[units], features[None])
            outputs[units], slopes[units] = found[0], vjp(np.ones(found.shape))
        return outputs, slopes

    def evaluate(self, cells: Array, dtype: Any = float) -> tuple[Array, Array]:
        """Return the raw outputs inside the ranges, and the units' outputs in a column per
        place, after their gains and gates. The units are found in the precision `dtype`."""
        cells = np.array(cells, float, order="C")  # Another layout would compile anew.
        network, features = self.network, _NO_FEATURES
        outputs = np.zeros((len(cells), self.max_units))
        if len(cells) > 1 or not self.is_biradial:
            features = self.encoder.transform(cells)
            if len(units := network.units):
                shapes = network.split(network.params)[0][units].astype(dtype)
                given = shapes, features.astype(dtype, copy=False)
                outputs[:, units] = self.transfer.forward(*given)[0]
        raw = np.empty((len(cells), len(network.noise)))
        forward.predict(cells, self.arrays, features, outputs, raw)
        return raw, outputs

    def raw(self, cells: Array) -> Array:
        """Return the standardised target, or a classifier's logits."""
        raw = self.evaluate(cells)[0]
        if self.trends and np.count_nonzero(past := self.encoder.overshoots(cells)):
            raw += self.trends(past)
        return raw

    def predict(self, cells: Array) -> Array:
        """Return the target, or a classifier's logits."""
        raw = self.raw(cells)
        if self.is_classifier:
            return raw
        values = raw * self.target_scales[1] + self.target_scales[0]
        return np.maximum(values, self.running[noise.FLOOR])

    def error_bounds(self) -> Array:
        """Return each output's greatest standardised error that is no outlier."""
        variances = enumerate(self.network.noise.tolist())
        return np.sqrt([noise.error_bound(self.running, *each) for each in variances])

    def deviations(self, cells: Array) -> Array:
        """Return the standard deviation of the target about the prediction."""
        network, scales = self.network, self.encoder.scales
        cells = np.array(cells, float, order="C")
        variances = np.zeros((len(cells), len(network.noise)))
        rows = zip(cells, self.encoder.transform(cells), variances, strict=True)
        for row, features, out in () if network.is_lms else rows:
            given = self.linearize(features)
            forward.predict_variances(row, features, self.arrays, *given, out)
        past = np.fmax(abs(self.encoder.overshoots(cells)), 0)[:, scales > 0]
        with np.errstate(over="ignore"):
            past = np.minimum(_UNSEEN_SLOPE * past / scales[scales > 0], 1e50)
        variances += network.noise + np.square(past).sum(axis=1, keepdims=True)
        return np.sqrt(variances) * self.target_scales[1]
