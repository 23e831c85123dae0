"""Training a TA-MLP: the outer MLP first, then the activations, if those validate better."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._runtime.progress import quiet
from ..._runtime.typing import Array
from ..._training.driver import Candidate, Family
from ..._training.objective import Data, Trainee, draw_rows
from ..._training.plan import Effort, Plan, Schedule, check_size, make_plan
from ..._training.search import Search
from ...transfer._base import fill_missing
from ...transfer._composed import Activated
from ..rbf.network import average
from ..rbf.start import COVERAGE
from ..rbf.steps import CompiledRun
from . import inner, relevance
from .network import AdaptiveLayers, AdaptiveNetwork
from .staged import staged

_SAMPLE_ROWS = 512
# Networks with no more units than this train better with L-BFGS, and whole.
_TINY = 4
_DROPOUT = 0.15
# The hidden units of each input's inner network, which joint training learns too.
_INPUT_INNER = 8
# With classes and without. A regressor's networks are narrower, and gain from more passes.
_EFFORTS = {
    True: Effort(Schedule(7, 5.0, 8, 60), 15_000),
    False: Effort(Schedule(7, 5.0, 12, 100), 7000),
}


def _align_with_axes(units: Array, centers: Array, rng: np.random.Generator) -> None:
    """Turn up to half the units along one feature each, whose shape they can learn."""
    n_features = centers.shape[1]
    count = min(len(units) // 2, 2 * n_features)
    normals = 2 * np.eye(n_features)[np.resize(rng.permutation(n_features), count)]
    units[:count, :n_features] = normals
    units[:count, n_features] = -(normals * centers[:count]).sum(axis=1)


@dataclass
class Adaptive(Family):
    """One candidate, the outer MLP, which inner networks then extend."""

    stand_ins: Array
    transfer: Activated
    sizes: list[int]
    n_networks: int
    n_inner: int
    training: str
    relevance: str | None
    hidden_targets: str
    alpha: Any
    max_iter: Any

    def _sample(self, rows: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        rows = rows[draw_rows(self.data.weights[rows], _SAMPLE_ROWS, rng)]
        X = fill_missing(self.data.X[rows], self.stand_ins)
        return X.astype(float), self.data.y[rows]

    def candidates(self) -> list[Candidate]:
        return [Candidate(self.transfer.name, self.n_networks, self._start_outer)]

    def join(self, networks: list[AdaptiveNetwork], weights: Array) -> AdaptiveNetwork:
        return average(networks, weights)

    def _start_outer(
        self, _: int, data: Data, rows: Array, rng: np.random.Generator
    ) -> AdaptiveNetwork:
        inputs = self._sample(rows, rng)[0]
        parts: list[Array] = []
        layers = AdaptiveLayers(self.transfer, len(self.stand_ins), self.sizes)
        check_size(self.n_networks * self._adaptive(layers).n_params, "n_units")
        for size in self.sizes:
            centers = inputs[rng.integers(len(inputs), size=size)]
            units = self.transfer.initialize(centers, inputs, COVERAGE, rng)
            if not parts and size > _TINY and self.data.loss.has_classes:
                _align_with_axes(units, centers, rng)
            parts.append(units)
            inputs = self.transfer.forward(parts[-1], inputs)[0]
        parts += [np.zeros((self.sizes[-1], len(data.baseline))), data.baseline]
        return AdaptiveNetwork.of(layers, parts, self.stand_ins)

    def _adaptive(self, outer: AdaptiveLayers) -> AdaptiveLayers:
        """Return the layers with their inner networks and relevance."""
        return replace(
            outer,
            n_inner=self.n_inner,
            gated=bool(self.relevance),
            n_input_inner=_INPUT_INNER * (self.training == "joint"),
        )

    def _with_inner_networks(self, trainee: Trainee) -> Trainee:
        """Return a trainee that computes the same, but can learn its activations."""
        outer, (X, y) = trainee.trained(), self._sample(trainee.rows, trainee.rng)
        targets = None
        if self.relevance == "supervised":
            targets = y if y.ndim == 2 else (y[:, None] == np.unique(y)).astype(float)
        (own,), readout = outer.split(outer.params)
        layers = self._adaptive(outer.layers)
        parts = [inner.start(X.T, layers.n_input_inner)] if layers.n_input_inner else []
        for depth, layer in enumerate(outer.layers.split(own)[1]):
            activations = outer.layers.values(own, X, depth, "activations")
            parts += [layer.outer, inner.start(activations, self.n_inner)]
            if self.relevance:
                size = len(layer.outer)
                parts.append(relevance.fit_mixture(X, targets, size, trainee.rng))
        network = AdaptiveNetwork.of(layers, [*parts, readout], self.stand_ins)
        return replace(trainee, model=network, params=network.params)

    def plan(self, model: AdaptiveNetwork) -> Plan:
        is_tiny = sum(self.sizes) <= _TINY and len(self.data) <= 10_000
        has_dropout = self.data.loss.has_classes and self.sizes[-1] >= 32
        plan = make_plan(
            model,
            self.data,
            solver="lbfgs" if is_tiny else "adam",
            alpha=self.alpha,
            max_iter=self.max_iter,
            dropout=_DROPOUT * has_dropout,
            effort=_EFFORTS[self.data.loss.has_classes],
            run_type=CompiledRun,
        )
        if self.training == "joint" and self.n_inner and not model.layers.n_inner:
            # The outer weights will go on learning beside the inner networks.
            halved = -(-plan.stage_length // 2)
            return replace(plan, stage_length=halved, most_stretch=1)
        return plan

    def extend(self, searched: Search) -> Search | None:
        if not self.n_inner:
            return None
        plan = searched.plan
        trainees = list(map(self._with_inner_networks, searched.best))
        if self.training == "joint":
            plan = self.plan(trainees[0].model)
            return Search(trainees, plan, searched.validation, self.n_networks)
        solver = partial(staged, method=self.hidden_targets)

        def refit(final: list[Trainee], *arguments: Any) -> list[float]:
            # Staged training freezes the outer weights, so they first see all the rows.
            for trainee in final:
                # A network keeps its generator when it gains inner networks.
                outer = next(own for own in searched.best if own.rng is trainee.rng)
                outer = replace(outer, data=trainee.data, rows=trainee.rows)
                length = searched.refit_length
                plan.solver([outer], length, self.workers, quiet)
                trainee.model = self._with_inner_networks(outer).model
                trainee.params = trainee.model.params
            return solver(final, *arguments)

        rounds = plan.final_length if plan.fixed_length else len(plan.alphas)
        in_rounds = replace(plan, solver=solver, refit=refit)
        in_rounds = replace(in_rounds, stage_length=1, final_length=rounds)
        return Search(trainees, in_rounds, searched.validation, self.n_networks)
