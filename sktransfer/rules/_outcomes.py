"""The target in the user's units and in the search's, and the rules' final values."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from .._runtime.typing import Array
from .._tables.sample import Sample
from .._tables.targets import TargetScale
from .._training.losses import Loss, SquaredError, Tweedie
from ._conditions import Condition
from ._format import Content
from ._values import (
    Counts,
    means_of,
    shorten,
    tally_rows,
    value_scales,
    with_list_values,
)


@dataclass
class Target:
    """What is to be predicted, for every row of the table.

    Attributes
    ----------
    y : ndarray
        Each row's index among `classes`, or a column for each output.
    weights : ndarray of shape (n_rows,)
    predictions : ndarray of shape (n_rows, n_classes or n_outputs)
        The teacher's.
    loss_name : str
    loss : Loss
    classes, class_weights : ndarray
        Empty for a regressor.
    scale : TargetScale or None
        A regressor's.
    """

    y: Array
    weights: Array
    predictions: Array
    loss_name: str
    loss: Loss
    classes: Array = field(default_factory=lambda: np.empty(0))
    class_weights: Array = field(default_factory=lambda: np.empty(0))
    scale: TargetScale | None = None

    def scaled(self, predictions: Array) -> Array:
        """Return the teacher's predictions on the search's scale."""
        found = self.scale.apply(predictions) if self.scale else predictions
        # The last digits vary with a row's place in its block.
        return np.maximum(
            found.round(6), 0 if isinstance(self.loss, Tweedie) else -np.inf
        )

    def search_targets(self, rows: Array) -> Array:
        """Return some rows' targets, as the loss takes them."""
        return self.scale.apply(self.y[rows]).round(9) if self.scale else self.y[rows]

    @property
    def factors(self) -> Array:
        """Each row's class weight."""
        return np.ones(len(self.y)) if self.scale else self.class_weights[self.y]

    def search_weights(self, sample: Sample) -> Array:
        """Return the observations' weights with those of their classes, at the same total."""
        weights = sample.weights * np.maximum(self.factors[sample.rows], 1e-9)
        return weights * (sample.weights.sum() / weights.sum())

    def content(
        self,
        names: list[str],
        has_names: bool,
        form: str,
        premises: list[tuple[Condition, ...]],
        sample: Sample,
        size_curve: Array,
    ) -> Content:
        """Return a rule set's content, still without values and tallies."""
        classes, is_date = self.classes, self.classes.dtype.kind == "M"
        return Content(
            feature_names=names,
            has_names=has_names,
            form=form,
            loss=self.loss_name,
            premises=premises,
            values=[],
            labels=[],
            classes=(
                np.datetime_as_string(classes, "auto") if is_date else classes
            ).tolist(),
            class_dtype=str(classes.dtype) if is_date else None,
            class_weights=self.class_weights.tolist(),
            never_negative=(self.scale.floors == 0).tolist() if self.scale else [],
            is_vector=self.scale.is_vector if self.scale else True,
            tallies=[],
            row_weight=float(np.dot(self.weights, self.factors) / sample.weights.sum()),
            agreement=None,
            size_curve=size_curve.round(4).tolist(),
        )

    def shift(self, raw: Array) -> Array:
        """Return what puts raw outputs on the search's scale right on average."""
        rows, loss = np.flatnonzero(self.weights), self.loss
        if self.scale and loss.is_squared:
            loss = SquaredError(self.scale.apply(self.scale.floors[None])[0])
        weights = (self.weights * self.factors)[rows]
        return loss.best_shift(raw[rows], self.search_targets(rows), weights)


def _points(content: Content, points: Array, target: Target, hits: Array) -> Array:
    """Return a sum's points in the user's units, in few digits and with the totals right."""
    scale, points = target.scale, points.copy()
    is_linear = scale is not None and not isinstance(target.loss, Tweedie)
    unit = scale.scales if scale and is_linear else np.ones(points.shape[1])
    # Rounding must be small against the mean as well, if most targets are 0.
    precision = (
        np.where(
            content.never_negative,
            np.minimum(unit, abs(scale.centers) + unit / 1000),
            unit,
        )
        if scale and is_linear
        else unit
    )
    points[:-1] = shorten(points[:-1] * unit, precision) / unit
    raw = sum(holds[:, None] * own for holds, own in zip(hits, points, strict=True))
    points[-1] += target.shift(np.asarray(raw))
    points *= unit
    if scale:
        points[-1] += scale.centers if is_linear else np.log(scale.scales)
    points = shorten(points, precision)
    if len(content.classes) != 2:
        return points
    # The points are those of the rarer class, so that more points mean more risk.
    is_second = Counts.of(content).rare_class
    return np.hstack([0 * points, points] if is_second else [-points, 0 * points]) + 0.0


def _list_values(content: Content, fit: Any, target: Target, deciding: Array) -> Array:
    """Return the values of a list whose rules cannot just predict their rows' mean."""
    loss, scale = target.loss, target.scale
    is_linear = not (loss.has_classes or isinstance(loss, Tweedie))
    raw = fit.means.copy() if is_linear else np.log(fit.means)
    if loss.has_classes:  # Only two classes can have a constraint.
        raw = np.diff(raw)
    if (
        fit.problem.signs.any()
    ):  # A common shift keeps the order that the search checked.
        raw += target.shift(raw[deciding])
    else:
        for k in np.unique(deciding[target.weights > 0]):
            rows = np.flatnonzero((deciding == k) * target.weights)
            raw[k] = loss.baseline(target.search_targets(rows), target.weights[rows])
    if scale is None:
        return loss.predict(raw)
    values = np.maximum(loss.predict(raw) * scale.scales + scale.centers, scale.floors)
    return shorten(values, value_scales(values, not is_linear).min(axis=0))


def with_outcomes(content: Content, fit: Any, target: Target, hits: Array) -> Content:
    """Tally the training rows, and give each rule its values."""
    network_labels = target.predictions.argmax(axis=1) * target.loss.has_classes
    tallies = tally_rows(content, hits, target.y, network_labels, target.weights)
    content = replace(content, tallies=tallies)
    if content.form == "sum":
        content.values = _points(content, fit.points, target, hits).tolist()
    elif target.loss.is_quantile or fit.problem.signs.any():
        content.values = _list_values(
            content, fit, target, hits.argmax(axis=0)
        ).tolist()
    else:
        content = with_list_values(content)
    if content.classes and content.form == "list":
        return replace(
            content, labels=np.round(content.values, 9).argmax(axis=1).tolist()
        )
    means, weights = means_of(content, hits), target.weights
    if content.classes:
        agreement = np.average(means.argmax(axis=1) == network_labels, weights=weights)
    else:
        own, taught = target.scaled(means), target.scaled(target.predictions)
        agreement = r2_score(taught, own, sample_weight=weights) if len(own) > 1 else 1
    return replace(content, agreement=round(float(agreement), 6))
