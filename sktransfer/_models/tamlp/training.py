"""Training a TA-MLP: the outer MLP first, then the activations, if those validate better."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..._runtime.progress import Progress, quiet
from ..._runtime.threads import Workers, serial_openmp
from ..._runtime.typing import Array
from ..._training.losses import LogLoss
from ..._training.objective import Data, Trainee
from ..._training.plan import Plan, check_size, make_plan
from ..._training.search import final_length, search, split, validate
from ...transfer._base import Activated, fill_missing
from ..rbf.start import COVERAGE, draw_rows
from . import inner, relevance
from .network import AdaptiveNetwork
from .staged import staged

_SAMPLE_ROWS = 512
# Networks with no more units than this train better with L-BFGS, and whole.
_TINY = 4
_DROPOUT = 0.15


def _align_with_axes(units: Array, centers: Array, rng: np.random.Generator) -> None:
    """Turn up to half the units along one feature each, whose shape they can learn."""
    n_features = centers.shape[1]
    count = min(len(units) // 2, 2 * n_features)
    normals = 2 * np.eye(n_features)[np.resize(rng.permutation(n_features), count)]
    units[:count, :n_features] = normals
    units[:count, n_features] = -(normals * centers[:count]).sum(axis=1)


@dataclass
class Outcome:
    """A trained network, its training curve, and the held-out loss before and after."""

    network: AdaptiveNetwork
    alpha: float
    loss_curve: list[float]
    outer_loss: float
    loss: float


@dataclass
class AdaptiveTrainer:
    """The estimator's parameters, and the rows to fit."""

    transfer: Activated
    sizes: list[int]
    n_inner: int
    training: str
    relevance: str | None
    hidden_targets: str
    alpha: Any
    max_iter: Any
    data: Data
    stand_ins: Array
    rng: np.random.Generator
    workers: Workers

    def _sample(self, rows: Array) -> tuple[Array, Array]:
        rows = rows[draw_rows(self.data.weights[rows], _SAMPLE_ROWS, self.rng)]
        X = fill_missing(self.data.X[rows], self.stand_ins)
        return X.astype(float), self.data.y[rows]

    def _start_outer(self) -> AdaptiveNetwork:
        inputs = self._sample(np.arange(len(self.data)))[0]
        parts: list[Array] = []
        # The inner network's and the relevance's, beside the transfer's own.
        added = 4 * self.n_inner + 2 * len(self.stand_ins)
        layers = pairwise([len(self.stand_ins), *self.sizes])
        counts = [size * (self.transfer.n_params(n) + added) for n, size in layers]
        check_size(sum(counts), "n_units")
        for size in self.sizes:
            centers = inputs[self.rng.integers(len(inputs), size=size)]
            units = self.transfer.initialize(centers, inputs, COVERAGE, self.rng)
            if not parts and size > _TINY and isinstance(self.data.loss, LogLoss):
                _align_with_axes(units, centers, self.rng)
            parts.append(units)
            inputs = self.transfer.forward(parts[-1], inputs)[0]
        baseline = self.data.baseline
        parts += [np.zeros((self.sizes[-1], len(baseline))), baseline]
        params = np.concatenate([part.ravel() for part in parts])
        return AdaptiveNetwork(
            self.transfer, self.sizes, 0, False, params, self.stand_ins
        )

    def _with_inner_networks(self, trainee: Trainee) -> Trainee:
        """Return a trainee that computes the same, but can learn its activations."""
        outer, (X, y) = trainee.trained(), self._sample(trainee.rows)
        targets = None
        if self.relevance == "supervised":
            targets = y if y.ndim == 2 else (y[:, None] == np.unique(y)).astype(float)
        layers, readout = outer.split(outer.params)
        parts = []
        for layer, result in zip(
            layers, outer.layer_passes(outer.params, X), strict=True
        ):
            parts += [layer.outer, inner.start(result.activations, self.n_inner)]
            if self.relevance:
                with serial_openmp():
                    parts.append(
                        relevance.fit_mixture(X, targets, len(layer.outer), self.rng)
                    )
        params = np.concatenate([part.ravel() for part in (*parts, readout)])
        network = replace(
            outer, n_inner=self.n_inner, gated=bool(self.relevance), params=params
        )
        return replace(trainee, model=network, params=params)

    def _plans(self, outer: AdaptiveNetwork) -> tuple[Plan, Plan]:
        """Return how to train the outer MLP, and how the activations."""
        is_tiny = sum(self.sizes) <= _TINY and len(self.data) <= 10_000
        has_dropout = isinstance(self.data.loss, LogLoss) and self.sizes[-1] >= 32
        plan = make_plan(
            outer,
            self.data,
            solver="lbfgs" if is_tiny else "adam",
            alpha=self.alpha,
            max_iter=self.max_iter,
            dropout=_DROPOUT * has_dropout,
        )
        if not self.n_inner:
            return plan, plan
        if self.training == "joint":  # The outer weights will go on learning.
            return replace(plan, stage_length=-(-plan.stage_length // 2)), plan
        rounds = plan.final_length if plan.fixed_length else len(plan.alphas)
        solver = partial(staged, method=self.hidden_targets)
        return plan, replace(plan, solver=solver, stage_length=1, final_length=rounds)

    def train(self, validation: Data | None, progress: Progress) -> Outcome:
        """Return a network that is no worse on the held-out rows than its outer MLP."""
        start = Trainee.start(self._start_outer(), self.data, self.rng)
        outer_plan, second_plan = self._plans(start.model)
        plan = outer_plan
        trainees, held_out = split([start], validation)
        outer = choice = search(trainees, held_out, plan, self.workers, progress)
        kept = trainees[0]
        if self.n_inner:
            adaptive = [self._with_inner_networks(trainee) for trainee in trainees]
            second = search(adaptive, held_out, second_plan, self.workers, progress)
            if not held_out or second.loss < outer.loss:
                kept, plan, choice = adaptive[0], second_plan, second

        final = kept.with_all_rows()
        if self.training == "staged" and kept.model.n_inner:
            # Its outer weights are frozen, so they must see all the rows beforehand.
            final = trainees[0].with_all_rows()
            length = final_length(outer_plan, outer.stage)
            outer_plan.solver([final], outer.alpha, length, self.workers, quiet)
            final = self._with_inner_networks(final)
        length = final_length(plan, choice.stage)
        with progress.phase("training", length) as report:
            curve = plan.solver([final], choice.alpha, length, self.workers, report)
        if validation is not None:
            # These rows are still unseen, so they have the last word.
            ((loss, confidence, _),) = validate([[final]], held_out, self.workers)
            if loss < choice.loss:
                choice = replace(choice, loss=loss, confidence=confidence)
            else:
                final = kept
        network = final.trained().rescaled(choice.confidence, self.data.baseline)
        return Outcome(network, choice.alpha, curve, outer.loss, choice.loss)
