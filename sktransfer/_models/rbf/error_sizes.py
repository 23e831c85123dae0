"""A model of how large a regressor's errors are, which `export` can trace."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.progress import quiet
from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ..._tables.folds import deal_folds
from ..._training.driver import Family
from ..._training.losses import Tweedie
from ..._training.objective import Data, Trainee
from ..._training.plan import Recipe
from ..constraints import Constraints
from ..linear.fitting import fit_linear
from ..linear.model import Linear
from ..linear.roles import Roles
from .boosted import BoostedBoxes, added
from .boosting import Boosting

# The size is learned from the features and from this many predictions.
_MAX_PREDICTIONS = 4
# An error counts as this share of the mean error at least, or a band could vanish.
_LEAST_ERROR = 0.005
# Nearly the gamma loss, which weighs small sizes as it does large ones.
_LOSS = Tweedie(1.8)
# The trees are grown once without each fold, and each is cut on so many rows and features.
_N_FOLDS, _TREE_ROWS, _TREE_FEATURES = 3, 2000, 32
_N_TREES, _TREE_UNITS, _RATE = 20, 6, 0.15


class Errors(NamedTuple):
    """Some rows, their predictions, and -1 or 1 for a target at a limit, or else 0."""

    rows: Data
    predicted: Array
    sides: Array

    def sizes(self) -> tuple[Data, Array]:
        """Return the rows with their absolute errors over the mean as targets, and that mean."""
        # A target at a limit has a chance of its own, and tells nothing of the others' size.
        weights = self.rows.weights * ((self.sides == 0).mean(axis=1) + 1e-4)
        sizes = abs(self.rows.y - self.predicted)
        unit = np.average(sizes, 0, weights) + 1e-30
        y = (sizes / unit + _LEAST_ERROR).astype(np.float32)
        return Data(self.rows.X, y, weights, _LOSS), unit


@dataclass
class ErrorSizes(Record, tag="error_sizes"):
    """log(mean absolute error) = network(features, prediction) + linear(cells, prediction).

    The linear part gives each level its own noise. It reads the logarithm of a prediction
    less its origin, which lies just below its floor, or is NaN if it has none.
    """

    network: Any
    linear: Linear | None
    origins: Array

    @classmethod
    def fit(
        cls,
        held_out: Errors,
        trained: Errors,
        floors: Array,
        roles: Roles,
        family: Family,
    ) -> tuple["ErrorSizes", Array]:
        """Return the model, and each held-out error over its size as learned without it.

        A level has few held-out rows, so the linear part learns from the `trained` ones.
        """
        heights = trained.predicted - floors
        margins = np.quantile(heights, 0.02, 0) + 0.01 * np.median(heights, 0) + 1e-3
        model = cls(None, None, (floors - margins)[:_MAX_PREDICTIONS])
        rows, none = trained.rows, roles.numbers[:0]
        cells = model._inputs(rows.cells, rows.X, trained.predicted)[0]
        new = np.arange(rows.cells.shape[1], cells.shape[1])
        # Its only numbers are the predictions, and it has no interactions.
        free, trends = Constraints.free(cells.shape[1]), new[model.origins < np.inf]
        roles = roles._replace(numbers=new, trends=trends, dates=none, flags=none)
        roles = roles._replace(constraints=free._replace(sets=~free.sets))
        model.linear = fit_linear(replace(trained.sizes()[0], cells=cells), roles)

        (rows, predicted, _), (data, unit) = held_out, held_out.sizes()
        cells, X = model._inputs(rows.cells, rows.X, predicted)
        data = replace(data, X=X.astype(np.float32))
        data = data.starting_from(model.linear.predict(cells))
        shape = min(len(X) // 2, _TREE_ROWS), min(X.shape[1], _TREE_FEATURES)
        recipe = Recipe(1, 0, 0, _TREE_UNITS, *shape, _N_TREES, _RATE)
        boosting = Boosting(data, Constraints.free(X.shape[1]), recipe)
        sample: Any = rows.sample
        groups = sample.groups if sample.groups.max() >= _N_FOLDS else np.arange(len(X))
        folds = deal_folds(replace(sample, groups=groups), data.y, _N_FOLDS, family.rng)
        trees, logs = [], np.empty(data.y.shape)
        for held in (folds == fold for fold in np.unique(folds)):
            boxes, others = BoostedBoxes.empty(data.baseline), np.flatnonzero(~held)
            trainee = Trainee(boxes, boxes.params, data, others, family.rng, stage=1)
            boosting.stage([trainee], _N_TREES, family.workers, quiet)
            logs[held] = data.plus_offset(trainee.model.predict(data.X[held]), held)
            trees.append(trainee.model)
        model.network = added(trees).rescaled(1 / len(trees), np.log(unit))
        return model, (rows.y - predicted) / _LOSS.predict(logs + np.log(unit))

    def _inputs(self, cells: Any, features: Any, predicted: Any) -> tuple[Any, Any]:
        shown = predicted[:, np.arange(len(self.origins))]
        logs = np.log(np.maximum(shown - np.nan_to_num(self.origins), 1e-30))
        logs = np.where(self.origins < np.inf, logs, shown)
        features = np.concatenate([features, np.arcsinh(shown)], axis=1)
        return np.concatenate([cells, logs], axis=1), features

    def predict(self, cells: Any, features: Any, predicted: Any) -> Any:
        """Return the sizes, of shape (n_rows, n_outputs)."""
        cells, X = self._inputs(cells, features, predicted)
        is_array = isinstance(X, np.ndarray)
        logs = self.network.predict(X) if is_array else self.network.graph(X.T)
        return _LOSS.predict(logs + self.linear.predict(cells) if self.linear else logs)
