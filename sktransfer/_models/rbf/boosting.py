"""Adding small, shrunken boxes in rounds, each fitted to what the earlier ones left."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..._runtime.progress import Report
from ..._runtime.threads import Workers
from ..._runtime.typing import Array
from ..._training.objective import Data, Trainee
from ..._training.plan import Plan, Recipe
from ..constraints import Constraints
from .boosted import BoostedBoxes, added, route
from .trees import cut_tree, set_values

# A feature has up to this many bins, beside the one for missing cells.
_MAX_BINS = 254
# Their edges are quantiles of this many rows.
_BIN_ROWS = 10_000
# A box's value is pulled towards that of the box around it as if by this many rows.
_PRIOR_ROWS = 4.0
# A box has the curvature of this many average rows at least.
_LEAST_ROWS = 2.0
# The longest Newton step, before it is shrunk.
_MAX_STEP = 4.0
# A cut is sought for this many outputs. More are mixed down at random.
_MAX_OUTPUTS = 3
# Each stage of the search adds this many times the last one's trees.
_GROWTH = 1.4
# Once the held-out rows join, this share of the trees is added.
_LATE_TREES = 0.25


def bin_features(columns: Array) -> tuple[Array, Array, Array]:
    """Return each row's bins, the threshold above each bin, and each feature's bins.

    `columns` has the shape (n_features, n_rows). The first bin is for missing cells.
    """
    thresholds = np.full((len(columns), _MAX_BINS + 1), -np.inf, np.float32)
    bins, counts = np.zeros(columns.shape, np.uint8), np.empty(len(columns), np.uint32)
    for j, column in enumerate(columns):
        values = np.sort(column[:_BIN_ROWS])
        values = values[: np.count_nonzero(values == values)]
        places = np.flatnonzero(values[1:] > values[:-1])
        if len(places) >= _MAX_BINS:
            most = min(_MAX_BINS, int(2 * len(column) ** 0.5))
            wanted = np.arange(1, most) * len(values) // most
            places = np.unique(places[places[:-1].searchsorted(wanted)])
        # Just off the middle, where a later value of a whole number may well lie.
        cuts = np.minimum(
            values[places] + 0.49 * (values[places + 1] - values[places]),
            np.nextafter(values[places + 1], -np.inf),
        )
        thresholds[j, 1 : len(cuts) + 1], counts[j] = cuts, len(cuts) + 2
        below = column > cuts[0] if len(cuts) == 1 else cuts.searchsorted(column)
        bins[j] = (below + np.uint8(1)) * (column == column)
    return np.ascontiguousarray(bins.T), thresholds, counts


@dataclass
class Boosting:
    """The solver of `BoostedBoxes`, in which an iteration adds a tree.

    Attributes
    ----------
    data : Data
    constraints : Constraints
        Of the features.
    recipe : Recipe
    most_units : int or None
    """

    data: Data
    constraints: Constraints
    recipe: Recipe
    most_units: int | None = None

    def __post_init__(self) -> None:
        self.columns = np.ascontiguousarray(self.data.X.T)
        *table, self.counts = bin_features(self.columns)
        self.table = tuple(table)
        self.signs = self.constraints.directions.astype(np.float32)

    def plan(self) -> Plan:
        """Return stages of ever more trees, which end at the first that does not gain."""
        return Plan(
            "boosting",
            self.stage,
            self.refit,
            [0.0] * self.recipe.tree_stages,
            self.recipe.first_trees,
            1,
            patience=1,
            gain_errors=0.2,
        )

    def stage(
        self, trainees: list[Trainee], length: int, workers: Workers, report: Report
    ) -> list[float]:
        """Add trees, more of them in each later stage."""
        for trainee in trainees:
            rounds = _Rounds(self, trainee, workers)
            rounds.keep(trainee.trained())
            rounds.add(round(length * _GROWTH ** (trainee.stage - 1)))
        return []

    def refit(
        self, trainees: list[Trainee], length: int, workers: Workers, report: Report
    ) -> list[float]:
        """Find the values again on the present rows, and add trees for the new ones."""
        for trainee in trainees:
            rounds, old = _Rounds(self, trainee, workers), trainee.model
            for start, end in pairwise([*old.roots.tolist(), len(old.links)]):
                links = old.links[start:end] - np.array([0, start], np.uint32)
                rounds.step((links, old.edges[start:end]))
            rounds.add(round(_LATE_TREES * len(old.roots)) * (self.most_units is None))
        return []


class _Rounds:
    """A trainee's trees, and the raw outputs that they give its rows."""

    def __init__(self, boosting: Boosting, trainee: Trainee, workers: Workers) -> None:
        self.boosting, self.trainee, self.workers = boosting, trainee, workers
        recipe, data = boosting.recipe, trainee.data
        self.rows = np.sort(trainee.rows).astype(np.uint32)
        # The other rows come along without weight, which spares a copy of the features.
        weights = np.zeros(len(data), np.float32)
        weights[self.rows] = data.weights[self.rows]
        self.data = replace(data, weights=weights)
        self.raw = data.constant().astype(float)
        self.parts = [BoostedBoxes.empty(data.baseline.astype(float))]
        gradient, curvature = self.data.derivatives(self.raw)
        # The curvature of an average row. Uneven weights make a row count for less.
        self.per_row = curvature.sum() / len(self.rows) / curvature.shape[1]
        noise = self.data.dispersion(gradient, curvature) / data.weights.mean()
        # A far quantile needs many rows for one to lie beyond it.
        self.least = _LEAST_ROWS * self.per_row * 0.5 / data.loss.tail
        self.penalty = _PRIOR_ROWS * self.per_row * noise * 0.5 / data.loss.tail

        n_boxes = 2 * recipe.tree_units - 1
        n_stats = 2 if curvature.shape[1] == 1 else 1 + _MAX_OUTPUTS
        n_bins = np.sort(boosting.counts)[-recipe.tree_features :].sum()
        self.stats = np.zeros((len(data), n_stats), np.float32)
        self.boxes = np.empty(len(data), np.uint32)
        # Each tree reads which rows it sees from a random place in these.
        share = recipe.tree_rows / len(data)
        self.draws = trainee.rng.random(2 * len(self.rows), np.float32) < share
        self.work = (
            np.empty((recipe.tree_units, n_bins, n_stats), np.float32),
            np.empty((n_boxes, 7), int),
            np.empty(n_boxes, np.float32),
            np.empty((n_boxes, boosting.constraints.sets.shape[1]), bool),
            np.empty(len(data) + 1, np.uint32),
        )

    def keep(self, model: BoostedBoxes) -> None:
        """Start from some trees, with their values."""
        self.parts = [model]
        trees = model.links, model.edges, model.roots, model.params
        route(self.boosting.columns, *trees, self.raw, self.boxes)

    def add(self, count: int) -> None:
        """Cut new trees while there is room for their units, and give the trainee them all."""
        most = self.boosting.most_units
        room = (
            np.inf if most is None else most - sum(part.n_units for part in self.parts)
        )
        for _ in range(count):
            if room >= 2:
                room -= self.step(None, room)
        self.trainee.model = added(self.parts)
        self.trainee.params = self.trainee.model.params

    def step(self, tree: tuple[Array, Array] | None, room: float = 0) -> int:
        """Take a Newton step in the boxes of a tree, or of a new one. Return its units."""
        self.workers.stop_if_cancelled()
        boosting, rate = self.boosting, self.boosting.recipe.rate
        gradient, curvature = self.data.derivatives(self.raw)
        links, edges = tree or self._cut(gradient, curvature, room)
        values, root = np.empty((len(links), self.raw.shape[1])), np.zeros(1, np.uint32)
        route(boosting.columns, links, edges, root, values[:, :0], self.raw, self.boxes)
        constants = np.array([self.penalty, _MAX_STEP, rate])
        work = np.empty((4, len(links)))
        rows = gradient, curvature, self.boxes
        set_values(
            *rows, links, edges, boosting.signs, constants, work, values, self.raw
        )
        self.parts.append(
            BoostedBoxes(links, edges, root, values, np.zeros(values.shape[1]))
        )
        return (len(links) + 1) // 2

    def _cut(
        self, gradient: Array, curvature: Array, room: float
    ) -> tuple[Array, Array]:
        """Return the links and edges of a tree, which sees some of the rows and features."""
        boosting, rng, n_rows = self.boosting, self.trainee.rng, len(self.rows)
        recipe = boosting.recipe
        _, sets, in_pairs, _ = boosting.constraints
        n_outputs = gradient.shape[1]
        if (guide := self.data.loss.guide(self.raw, self.data.y, rng)) is not None:
            gradient = guide * self.data.weights[:, None]
        if n_outputs > _MAX_OUTPUTS:
            gradient = gradient @ rng.standard_normal(
                (n_outputs, _MAX_OUTPUTS), np.float32
            )
        self.stats[:, 0] = curvature.mean(axis=1) if n_outputs > 1 else curvature[:, 0]
        self.stats[:, 1 : 1 + gradient.shape[1]] = gradient
        rows = self.rows.compress(self.draws[rng.integers(n_rows) :][:n_rows])
        chosen_features = rng.permutation(len(sets))[: recipe.tree_features]
        features = np.sort(chosen_features).astype(np.uint32)
        starts = np.zeros(len(features) + 1, np.uint32)
        boosting.counts[features].cumsum(out=starts[1:])
        is_free = sets.shape[1] == 1
        sets = sets[features] if is_free else boosting.constraints.take(features).sets
        chosen = features, starts, boosting.signs[features], sets
        limits = np.array(
            [self.penalty, self.least, 1e-4 * self.per_row, in_pairs], np.float32
        )
        n_boxes = 2 * int(min(recipe.tree_units, room)) - 1
        links = np.empty((n_boxes, 2), np.uint32)
        edges = np.empty((n_boxes, 2), np.float32)
        count = cut_tree(
            self.stats, boosting.table, rows, chosen, limits, self.work, links, edges
        )
        return links[:count], edges[:count]
