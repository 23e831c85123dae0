"""The target in the user's units and in the search's, and the rules' final values."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import r2_score

from .._runtime.typing import Array
from .._tables import targets
from .._tables.sample import Sample, check_weights
from .._tables.targets import TargetScale
from .._training.losses import LogLoss, Loss, SquaredError, Tweedie, make_loss
from ._format import REGRESSION_LOSSES, Content
from ._tallies import Counts, tally_rows
from ._teacher import Teacher
from ._values import means_of, shorten, shorten_list


@dataclass
class Task:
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

    @classmethod
    def read(
        cls, teacher: Teacher, X: Any, y: Any, weights: Any, params: dict[str, Any]
    ) -> "Task":
        """Check the user's target. `params` has the teacher's loss and class weights."""
        n_rows, predictions = teacher.table.shape[0], teacher.predict(X)
        weights = check_weights(weights, n_rows)
        if not is_regressor(teacher.final):
            classes, choice = teacher.final.classes_, params.get("class_weight")
            y = targets.encode_labels(targets.read_labels(y, n_rows), classes)
            factors = targets.class_weights(choice, classes, y, weights)
            log_loss = "log_loss", LogLoss(len(classes))
            return cls(y, weights, predictions, *log_loss, classes, factors)
        # A loss that rules lack is taken for the squared error.
        name = params.get("loss", "")
        name = name if name in REGRESSION_LOSSES else "squared_error"
        # Gradient boosting calls its quantile alpha.
        quantile = params.get("quantile", params.get("alpha"))
        power = params.get("power", 1.5) if name == "tweedie" else 1.5
        loss = make_loss(name, quantile if name == "quantile" else None, power)
        y = targets.read_values(y, n_rows)
        targets.check_outputs(y, predictions.shape[1])
        loss.check_target(y)
        scale = TargetScale.fit(y[weights > 0], weights[weights > 0], name)
        return cls(y.reshape(n_rows, -1), weights, predictions, name, loss, scale=scale)

    def scaled(self, predictions: Array) -> Array:
        """Return the teacher's predictions on the search's scale."""
        found = self.scale.apply(predictions) if self.scale else predictions
        # The last digits vary with a row's place in its block.
        floor = 0 if isinstance(self.loss, Tweedie) else -np.inf
        return np.maximum(found.round(6), floor)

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

    def content(self, **rules: Any) -> Content:
        """Return a rule set's content, given its other fields but for values and tallies."""
        classes, is_date = self.classes, self.classes.dtype.kind == "M"
        labels = np.datetime_as_string(classes, "auto") if is_date else classes
        return Content(
            loss=self.loss_name,
            values=[],
            labels=[],
            classes=labels.tolist(),
            class_dtype=str(classes.dtype) if is_date else None,
            class_weights=self.class_weights.tolist(),
            never_negative=(self.scale.floors == 0).tolist() if self.scale else [],
            is_vector=self.scale.is_vector if self.scale else True,
            tallies=[],
            agreement=None,
            **rules,
        )

    def _shift(self, raw: Array, rows: Array) -> Array:
        """Return what puts some rows' raw outputs, on the search's scale, right on average."""
        loss = self.loss
        raw = raw[self.weights[rows] > 0]
        rows = rows[self.weights[rows] > 0]
        if self.scale and loss.is_squared:
            loss = SquaredError(self.scale.apply(self.scale.floors[None])[0])
        weights = (self.weights * self.factors)[rows]
        return loss.best_shift(raw, self.search_targets(rows), weights)

    def _points(self, content: Content, points: Array, hits: Array) -> Array:
        """Return a sum's points in the user's units, in few digits and with the totals right."""
        scale, points = self.scale, points.copy()
        is_linear = not isinstance(self.loss, Tweedie)
        unit = precision = np.ones(points.shape[1])
        if scale and is_linear:
            unit = scale.scales
            # Rounding must be small against the mean as well, if most targets are 0.
            sizes = abs(scale.centers) + unit / 1000
            precision = np.where(scale.floors == 0, np.minimum(unit, sizes), unit)
        points[:-1] = shorten(points[:-1] * unit, precision) / unit
        raw = sum(holds[:, None] * own for holds, own in zip(hits, points, strict=True))
        points[-1] += self._shift(np.asarray(raw), np.arange(len(self.y)))
        points *= unit
        if scale:
            points[-1] += scale.centers if is_linear else np.log(scale.scales)
        points = shorten(points, precision)
        if len(content.classes) != 2:
            return points
        # The points are those of the rarer class, so that more points mean more risk.
        is_second = Counts.of(content).rare_class
        columns = [0 * points, points] if is_second else [-points, 0 * points]
        return np.hstack(columns) + 0.0

    def _list_values(self, raw: Array, deciding: Array, is_free: bool) -> Array:
        """Return a list's probabilities or predictions, with the totals right."""
        raw = raw + self._shift(raw[deciding], np.arange(len(deciding)))
        # A common shift keeps the order that a constraint needs, but the search has only
        # approximated a quantile.
        if self.loss.is_quantile and is_free:
            for k in np.unique(deciding[self.weights > 0]):
                rows = np.flatnonzero(deciding == k)
                raw[k] += self._shift(raw[deciding[rows]], rows)
        values, scale = self.loss.predict(raw), self.scale
        if scale is None:
            return values
        values = values * scale.scales + scale.centers
        return shorten_list(np.maximum(values, scale.floors))

    def with_outcomes(
        self,
        content: Content,
        raw: Array,
        hits: Array,
        sample: Sample,
        observations: Array,
        *,
        is_free: bool,
    ) -> Content:
        """Give each rule its values, from the search's `raw` ones, and tally the rows.

        `is_free` tells that there is no monotonic constraint.
        """
        content, taught = replace(content), self.predictions.argmax(axis=1)
        if content.form == "list":
            values = self._list_values(raw, hits.argmax(axis=0), is_free)
            content.values = values.tolist()
            if content.classes:
                content.labels = values.round(9).argmax(axis=1).tolist()
        content.tallies = tally_rows(
            content, hits, self.y, taught, self.weights, sample, observations
        )
        if content.form == "sum":
            content.values = self._points(content, raw, hits).tolist()
        means, weights = means_of(content, hits), self.weights
        if not content.classes:
            pair = self.scaled(self.predictions), self.scaled(means)
            score = r2_score(*pair, sample_weight=weights) if len(means) > 1 else 1
            content.agreement = round(float(score), 6)
        elif not content.labels:
            score = np.average(means.argmax(axis=1) == taught, weights=weights)
            content.agreement = round(float(score), 6)
        return content
