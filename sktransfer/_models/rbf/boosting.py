"""Adding small, shrunken boxes in rounds, each fitted to what the earlier ones left."""

from dataclasses import dataclass, replace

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
# The stages of the search, each of which adds this many times the last one's trees.
_N_STAGES, _GROWTH = 7, 1.4
# Once the held-out rows join, this share of the trees is added.
_LATE_TREES = 0.2


def bin_features(X: Array) -> tuple[Array, Array, Array]:
    """Return each cell's bin, the threshold above each bin, and each feature's bins.

    The first bin is for missing cells.
    """
    thresholds = np.full((X.shape[1], _MAX_BINS + 1), -np.inf, np.float32)
    bins, counts = np.zeros(X.shape, np.uint8), np.empty(X.shape[1], np.uint32)
    for j, values in enumerate(np.sort(X[:_BIN_ROWS].T, axis=1)):
        values = values[: np.count_nonzero(values == values)]
        places = np.flatnonzero(values[1:] > values[:-1])
        if len(places) >= _MAX_BINS:
            most = min(_MAX_BINS, int(2 * len(X) ** 0.5))
            wanted = np.arange(1, most) * len(values) // most
            places = np.unique(places[places[:-1].searchsorted(wanted)])
        # Just off the middle, where a later value of a whole number may well lie.
        cuts = np.minimum(
            values[places] + 0.49 * (values[places + 1] - values[places]),
            np.nextafter(values[places + 1], -np.inf),
        )
        thresholds[j, 1 : len(cuts) + 1], counts[j] = cuts, len(cuts) + 2
        column = X[:, j].copy()
        below = column > cuts[0] if len(cuts) == 1 else cuts.searchsorted(column)
        bins[:, j] = (below + np.uint8(1)) * (column == column)
    return bins, thresholds, counts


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
        *table, self.counts = bin_features(self.data.X)
        self.table, self.signs = (
            tuple(table),
            self.constraints.directions.astype(np.float32),
        )
        self.columns = np.ascontiguousarray(self.data.X.T)

    def plan(self) -> Plan:
        """Return stages of ever more trees, which end at the first that does not gain."""
        return Plan(
            "boosting",
            self.stage,
            self.refit,
            [0.0] * _N_STAGES,
            self.recipe.first_trees,
            1,
            patience=1,
        )

    def stage(
        self, trainees: list[Trainee], length: int, workers: Workers, report: Report
    ) -> list[float]:
        """Add trees, more of them in each later stage."""
        for trainee in trainees:
            self._train(
                trainee,
                round(length * _GROWTH ** (trainee.stage - 1)),
                workers,
                keep_values=True,
            )
        return []

    def refit(
        self, trainees: list[Trainee], length: int, workers: Workers, report: Report
    ) -> list[float]:
        """Find the values again on the present rows, and add trees for the new ones."""
        for trainee in trainees:
            self._train(
                trainee,
                round(_LATE_TREES * len(trainee.model.roots))
                * (self.most_units is None),
                workers,
                keep_values=False,
            )
        return []

    def _train(
        self, trainee: Trainee, n_trees: int, workers: Workers, keep_values: bool
    ) -> None:
        old, rng, order = (
            trainee.trained(),
            trainee.rng,
            np.sort(trainee.rows).astype(np.uint32),
        )
        # The other rows come along without weight, which spares a copy of the features.
        weights = np.zeros(len(self.data), np.float32)
        weights[order] = self.data.weights[order]
        data = replace(trainee.data, weights=weights)
        baseline, table = trainee.data.baseline.astype(float), self.table
        raw = trainee.data.constant().astype(float)
        gradient, curvature = data.derivatives(raw.astype(np.float32))
        unit = (
            data.dispersion(gradient, curvature)
            / data.weights.mean()
            * curvature.mean()
        )
        constants = np.array([_PRIOR_ROWS * unit, _MAX_STEP, self.recipe.rate])
        limits = np.array(
            [
                constants[0],
                _LEAST_ROWS * curvature.mean(),
                1e-4 * curvature.mean(),
                self.constraints.in_pairs,
            ],
            np.float32,
        )
        n_boxes, (n_rows, n_outputs) = 2 * self.recipe.tree_units - 1, raw.shape
        stats = np.zeros(
            (n_rows, 2 if n_outputs == 1 else 1 + _MAX_OUTPUTS), np.float32
        )
        n_bins = np.sort(self.counts)[-self.recipe.tree_features :].sum()
        work = (
            np.empty((self.recipe.tree_units, n_bins, stats.shape[1]), np.float32),
            np.empty((n_boxes, 7), int),
            np.empty(n_boxes, np.float32),
            np.empty((n_boxes, self.constraints.sets.shape[1]), bool),
            np.empty(n_rows + 1, np.uint32),
        )
        boxes, scratch, root = (
            np.empty(n_rows, np.uint32),
            np.empty((4, n_boxes)),
            np.zeros(1, np.uint32),
        )
        starts = np.zeros(self.recipe.tree_features + 1, np.uint32)
        draws = rng.random(2 * len(order), np.float32) < self.recipe.tree_rows / n_rows
        if keep_values:
            route(self.columns, old.links, old.edges, old.roots, old.params, raw, boxes)

        def cut(
            gradient: Array, curvature: Array, most_units: int
        ) -> tuple[Array, Array]:
            if n_outputs > _MAX_OUTPUTS:
                gradient = gradient @ rng.standard_normal(
                    (n_outputs, _MAX_OUTPUTS), np.float32
                )
            stats[:, 0], stats[:, 1 : 1 + gradient.shape[1]] = (
                curvature.mean(axis=1) if n_outputs > 1 else curvature[:, 0],
                gradient,
            )
            rows = order.compress(draws[rng.integers(len(order)) :][: len(order)])
            features = np.sort(
                rng.permutation(len(self.counts))[: self.recipe.tree_features]
            ).astype(np.uint32)
            self.counts[features].cumsum(out=starts[1:])
            chosen = (
                features,
                starts,
                self.signs[features],
                self.constraints.take(features).sets
                if self.constraints.sets.shape[1] > 1
                else self.constraints.sets[features],
            )
            links, edges = (
                np.empty((2 * most_units - 1, 2), kind)
                for kind in (np.uint32, np.float32)
            )
            count = cut_tree(stats, table, rows, chosen, limits, work, links, edges)
            return links[:count], edges[:count]

        trees, spare = (
            [old if keep_values else BoostedBoxes.empty(baseline)],
            (np.inf if self.most_units is None else self.most_units) - old.n_units,
        )
        ends = [*old.roots.tolist(), len(old.links)]
        for k in range(len(old.roots) * keep_values, len(old.roots) + n_trees):
            workers.stop_if_cancelled()
            gradient, curvature = data.derivatives(raw.astype(np.float32))
            if k < len(old.roots):
                span = slice(ends[k], ends[k + 1])
                links, edges = (
                    old.links[span] - np.array([0, ends[k]], np.uint32),
                    old.edges[span],
                )
            elif spare < 2:
                break
            else:
                links, edges = cut(
                    gradient, curvature, int(min(self.recipe.tree_units, spare))
                )
                spare -= (len(links) + 1) // 2
            values = np.empty((len(links), n_outputs))
            route(self.columns, links, edges, root, values[:, :0], raw, boxes)
            set_values(
                gradient,
                curvature,
                boxes,
                links,
                edges,
                self.signs,
                constants,
                scratch,
                values,
                raw,
            )
            trees.append(BoostedBoxes(links, edges, root, values, 0 * baseline))
        trainee.model = added(trees)
        trainee.params = trainee.model.params
