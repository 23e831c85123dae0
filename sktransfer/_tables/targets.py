"""Reading and scaling what a model is to predict."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d, compute_class_weight
from sklearn.utils.multiclass import type_of_target

from .._runtime.storage import Record
from .._runtime.typing import Array
from .columns import is_missing

_MAX_CLASSES = 2000


def _check_length(y: Array, n_rows: int) -> Array:
    if len(y) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows}, and y {len(y)}."
        )
    return y


def _as_array(y: Any) -> Array:
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    if (cells := np.asarray(y)).dtype.names:
        raise ValueError(
            f"y has the fields {cells.dtype.names}, as a survival target does. For hazard "
            'rates, fit the events with loss="poisson" and offset=log(time at risk); the '
            "manual's page on losses has the recipe."
        )
    return cells


def _distinct(cells: Array) -> list[Any]:
    """Return the distinct cells. For objects that is far quicker than sorting them all."""
    try:
        return list(dict.fromkeys(cells.ravel().tolist()))
    except TypeError as error:
        raise ValueError(f"Unknown label type in y: {error}") from error


def is_multilabel(y: Any) -> bool:
    """Tell whether a classifier's target has several columns."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, object).shape
    return len(shape) == 2 and shape[1] > 1


def read_indicators(y: Any, n_rows: int) -> Array:
    """Return a multilabel target, as floats."""
    y = y.toarray() if sparse.issparse(y) else y
    values = check_array(y, dtype=None, ensure_2d=False, input_name="y")
    if not np.isin(values, (0, 1)).all():
        raise ValueError(
            "A y of several columns is multilabel, and may hold only 0 and 1. For several "
            "columns of other labels, use sklearn.multioutput.MultiOutputClassifier."
        )
    return _check_length(values.astype(float), n_rows)


def read_labels(y: Any, n_rows: int) -> Array:
    """Return one class label per row."""
    cells = _as_array(y)
    distinct = _distinct(cells) if cells.dtype == object else []
    if any(map(is_missing, distinct)):
        raise ValueError("y has missing labels. Drop those rows, or give them a class.")
    if not all(isinstance(cell, str) for cell in distinct):
        if any(isinstance(cell, str) for cell in distinct):
            raise ValueError("y mixes text with other labels. Give them one type.")
        if cells.size and hasattr(y, "dtype") and not isinstance(y, np.ndarray):
            cells = np.array(cells.tolist())  # A nullable column, with no cell missing.
    labels = column_or_1d(cells, warn=True)
    labels = check_array(labels, ensure_2d=False, dtype=None, input_name="y")
    # On two labels, or scikit-learn warns when most labels are distinct.
    fraction = labels.dtype.kind == "f" and (labels != np.floor(labels)).any()
    kind = "continuous" if fraction else type_of_target(labels[:2], "y")
    if kind not in ("binary", "multiclass"):
        raise ValueError(
            f"Unknown label type: {kind}. A classifier needs whole numbers, strings or "
            "booleans in y; use a regressor for other numbers."
        )
    return _check_length(labels, n_rows)


def find_classes(labels: Array) -> Array:
    """Return the sorted classes, of which there must be two."""
    classes = np.unique(np.array(_distinct(labels), labels.dtype))
    if len(classes) < 2:
        raise ValueError(
            f"y has 1 class, {classes.tolist()}, but a classifier needs at least two."
        )
    if len(classes) > _MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {_MAX_CLASSES:,}. If it is "
            "a quantity, use a regressor. Otherwise merge the rare classes."
        )
    return classes


def encode_labels(labels: Array, classes: Array) -> Array:
    """Return each label's index among the classes."""
    indices = {label: index for index, label in enumerate(classes.tolist())}
    if unknown := [label for label in _distinct(labels) if label not in indices]:
        raise ValueError(
            f"y has labels {unknown[:5]} that are not among the model's classes, "
            f"{classes.tolist()[:20]}. The first fit must see, or be told, them all."
        )
    return np.fromiter(map(indices.__getitem__, labels.tolist()), int, len(labels))


def stream_classes(known: Array | None, classes: Any) -> Array:
    """Return the classes of a `partial_fit`, given those of the calls before it."""
    if classes is None:
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return known
    if known is not None and np.array_equal(known, classes):
        return known
    classes = find_classes(read_labels(classes, len(classes)))
    if known is not None and not np.array_equal(known, classes):
        raise ValueError(
            f"classes={classes.tolist()} differs from the model's, {known.tolist()}."
        )
    return classes


def class_weights(class_weight: Any, classes: Array, y: Array, weights: Array) -> Array:
    """Return each class's weight. `y` holds indices, and may lack some classes."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(y, weights, len(classes))
        even = totals.sum() / np.count_nonzero(totals)
        return even / np.where(totals > 0, totals, even)
    if not isinstance(class_weight, dict):
        raise ValueError(
            f'class_weight must be None, "balanced" or a dict; got {class_weight!r}.'
        )
    factors = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.any()):
        raise ValueError(
            "class_weight must be finite, not negative, and above 0 for some class; "
            f"got {class_weight!r}."
        )
    return factors


def read_values(y: Any, n_rows: int) -> Array:
    """Return a regression target, of shape (n_rows,) or (n_rows, n_outputs)."""
    values = _as_array(y)
    # scikit-learn's check costs as much as learning a row, so skip a sure pass.
    is_plain = values.dtype.kind in "fiu" and values.ndim == 1
    if not (is_plain and np.isfinite(values).all()):
        values = check_array(y, ensure_2d=False, dtype=float, input_name="y")
    return _check_length(values.astype(float, copy=False), n_rows)


def check_offset(offset: Any, n_rows: int) -> Array:
    """Return an offset as a matrix of finite numbers, with a row per row."""
    values = np.full(n_rows, offset) if np.isscalar(offset) else offset
    values = check_array(values, ensure_2d=False, dtype=float, input_name="offset")
    if len(values) != n_rows:
        raise ValueError(f"offset has {len(values)} rows, but X has {n_rows}.")
    return values.reshape(n_rows, -1)


def by_output(offset: Array, n_outputs: int) -> Array:
    """Return an offset with a column for each raw output."""
    if (count := offset.shape[1]) not in (1, n_outputs):
        raise ValueError(f"offset has {count} columns, for {n_outputs} raw output(s).")
    return np.broadcast_to(offset, (len(offset), n_outputs))


def check_outputs(y: Array, n_outputs: int) -> None:
    """Require a target with as many outputs as the model has."""
    if y[0].size != n_outputs:
        raise ValueError(f"y has {y[0].size} outputs, but the model has {n_outputs}.")


@dataclass
class TargetScale(Record, tag="target_scale"):
    """Maps a regression target to (y - centers) / scales, one column per output.

    `floors` are 0 for an output that has never been negative, and else minus infinity.
    """

    centers: Array
    scales: Array
    is_vector: bool
    floors: Array

    @classmethod
    def fit(cls, y: Array, weights: Array, loss: str) -> "TargetScale":
        """Choose the scale on which a loss is of order 1."""
        columns = y.reshape(len(y), -1)
        unit = np.maximum(abs(columns).max(axis=0), 1e-300)  # So that no sum overflows.
        columns = columns / unit
        centers = np.average(columns, axis=0, weights=weights)
        if loss in ("poisson", "gamma", "tweedie"):
            centers, scales = 0 * centers, centers
        elif loss == "squared_error":
            scales = np.sqrt(np.average((columns - centers) ** 2, 0, weights))
        else:  # These losses are chosen for outliers, which must not set the scale.
            centers = _median(columns, weights)
            scales = np.zeros(len(unit))
            for k, gaps in enumerate(abs(columns - centers).T):
                if gaps.any():
                    scales[k] = 2 * _median(gaps[gaps > 0], weights[gaps > 0])
            # The median is stored, so it is rounded, or it would be one row's target.
            steps = np.ldexp(2.0**-6, np.frexp(scales)[1])
            centers = np.where(scales > 0, np.round(centers / steps) * steps, centers)
        # Below this a target is constant, up to rounding.
        floor = 1e-15 * abs(centers) + 1e-300 / unit
        scales, floors = np.maximum(scales, floor) * unit, np.zeros(len(unit))
        return cls(centers * unit, scales, y.ndim == 1, floors).having_seen(y)

    def having_seen(self, y: Array) -> "TargetScale":
        """Return a copy without a floor for the outputs that are negative in `y`."""
        check_outputs(y, len(self.scales))
        is_negative = y.reshape(len(y), -1).min(axis=0) < 0
        return replace(self, floors=np.where(is_negative, -np.inf, self.floors))

    def apply(self, y: Array) -> Array:
        """Return the scaled target, of shape (n_rows, n_outputs)."""
        columns = y.reshape(len(y), -1)
        check_outputs(y, len(self.scales))
        with np.errstate(over="ignore"):
            return np.clip((columns - self.centers) / self.scales, -1e9, 1e9)

    def restore(self, scaled: Array) -> Array:
        """Undo `apply`, and return the shape that the training target had."""
        values = np.maximum(scaled * self.scales + self.centers, self.floors)
        return values[..., 0] if self.is_vector else values


def _median(values: Array, weights: Array) -> Array:
    return np.quantile(values, 0.5 - 1e-9, 0, weights=weights, method="inverted_cdf")
