"""Fitting a linear part, in which every slope and effect is shrunk by its evidence."""

from dataclasses import dataclass, replace

import numpy as np

from ..._runtime.threads import Workers
from ..._runtime.typing import Array
from ..._training.objective import Data, by_blocks
from .design import Design
from .evidence import penalties_with_optional
from .interactions import promising_terms
from .model import NONE, Linear
from .ramps import end_factor, find_ramps
from .roles import Roles

# The penalties are chosen this many times, each followed by some conjugate gradients.
_N_ROUNDS, _MAX_STEPS = 4, 30
# Those end when a step gains less than this much log likelihood.
_TOLERANCE = 0.2
# The rounds end when one gains less than this.
_SETTLED = 3.0
# No step changes a raw output by more than this, unless the loss is quadratic.
_MAX_CHANGE = 6.0
# Trends add at most this many times the range of the training rows' outputs.
_MAX_TREND = 4.0
# A trend goes on for one to this many times its column's range.
_MOST_REACH = 10.0


def fit_linear(data: Data, roles: Roles) -> Linear:
    """Return the linear part of some rows, which must have their `cells`."""
    if data.sample and data.sample.times is not None:
        # What the rows of one time share says little of the noise in a level's effects.
        data = replace(data, sample=None)
    fit = _Fit(data, roles)
    for k in range(_N_ROUNDS):
        fit.linearise()
        if 0 < k < _N_ROUNDS - 1:
            fit.try_interactions()
        fit.choose_penalties()
        if fit.descend() < _SETTLED and k:
            break
    return fit.finished()


@dataclass
class _Fit:
    """A linear part in training. Its coefficients are the slopes and then the effects.

    The last ramp is constant, so its slope serves as the intercept.
    """

    data: Data
    roles: Roles

    def __post_init__(self) -> None:
        data, roles, cells = self.data, self.roles, self.data.cells
        ramps = find_ramps(cells, roles.numbers, roles.dates, roles.flags)
        self.signs = roles.constraints.directions[ramps.fields] * ~ramps.is_flag
        slopes = np.zeros((len(ramps.fields), len(data.baseline)), np.float32)
        slopes[-1], no_terms = data.baseline, np.empty((0, 3), int)
        self.model = Linear(
            ramps,
            slopes,
            0 * data.baseline,
            roles.categories,
            roles.sizes,
            no_terms,
            slopes[:0],
            roles.dates,
            0 * data.baseline,
        )
        # Block by block, so that no temporary array is as large as the table.
        serial = Workers(1)
        self.z = by_blocks(lambda b: ramps.split(b)[0].astype("f"), cells, serial)
        self.levels = by_blocks(self.model.levels, cells, serial)
        self.z[:, -1] = 1
        self.raw = data.constant().astype(np.float32)
        self.is_held = np.zeros(len(slopes), bool)
        self.n_determined = 1.0
        terms = [(k, NONE, NONE) for k in range(len(roles.sizes))]
        self.add(np.array(terms, int).reshape(-1, 3))

    def add(self, terms: Array) -> None:
        """Append some terms, with effects of 0."""
        model = self.model
        model.terms = np.vstack([model.terms, terms])
        model.effects = np.pad(
            model.effects, [(0, model.table_sizes(terms).sum()), (0, 0)]
        )
        self.design = Design(model, self.levels, self.z)

    def try_interactions(self) -> None:
        """Append the promising interactions that have enough evidence."""
        gradient = self.gradient[:, np.argsort(-self.gradient.std(axis=0))[:3]]
        terms = promising_terms(self.model, self.levels, self.z, gradient, self.roles)
        design = Design(replace(self.model, terms=terms), self.levels, self.z)
        derivatives = self.gradient, self.curvature
        penalties, _ = design.penalties(0, *derivatives, self.dispersion)
        if np.isfinite(penalties).any():
            self.add(terms[design.by_term(np.isfinite(penalties))])

    def _gradient_at(self, raw: Array) -> Array:
        return self.data.loss(raw, self.data.y)[1] * self.data.weights[:, None]

    def linearise(self) -> None:
        """Find the loss's derivatives and the noise's dispersion at the present fit."""
        self.gradient, self.curvature = self.data.derivatives(self.raw)
        n_rows = len(self.raw)
        # The residuals of the training rows understate the noise by what was fitted to them.
        factor = n_rows / max(n_rows - self.n_determined, n_rows / 10)
        self.dispersion = self.data.dispersion(self.gradient, self.curvature, factor)

    def choose_penalties(self) -> None:
        """Set each coefficient's penalty, and the preconditioner that goes with those."""
        model, z = self.model, self.z.astype(float)
        gram = (z.T * self.curvature.mean(axis=1)) @ z
        scores = gram @ model.slopes - z.T @ self.gradient
        # A slope that breaks its constraint is held at 0 from then on.
        self.is_held |= (model.slopes * self.signs[:, None] < 0).any(axis=1)
        free = np.flatnonzero(~self.is_held[:-1])
        centers = gram[free, -1:] / gram[-1, -1]
        penalties = np.append(np.full(len(gram) - 1, np.inf), 0)
        if len(free):
            penalties[free] = penalties_with_optional(
                gram[np.ix_(free, free)] - centers * gram[-1, free],
                scores[free] - centers * scores[-1],
                self.dispersion,
                model.ramps.is_bend[free],
            )
        used = np.ix_(*[penalties < 1e12] * 2)
        self.inverse = np.zeros_like(gram)
        self.inverse[used] = np.linalg.inv((gram + np.diag(penalties))[used])
        self.n_determined = np.vdot(self.inverse, gram)

        by_effect, curvatures = self.design.penalties(
            model.effects, self.gradient, self.curvature, self.dispersion
        )
        self.diagonal = 1 / (curvatures + by_effect[:, None])
        self.n_determined += np.vdot(self.diagonal, curvatures) / curvatures.shape[1]

        penalties = np.r_[penalties, by_effect][:, None]
        self.penalties = np.where(penalties < 1e12, penalties, 0)
        dropped = (penalties >= 1e12) * np.vstack([model.slopes, model.effects])
        if dropped.any():
            self._move(-dropped, -self._change(dropped))
            self.gradient = self._gradient_at(self.raw)

    def _change(self, step: Array) -> Array:
        """Return what a change of the coefficients adds to the raw outputs."""
        step, n_slopes = step.astype(np.float32), len(self.inverse)
        change = self.z @ step[:n_slopes]
        return (
            change + self.design.matrix @ step[n_slopes:]
            if len(self.diagonal)
            else change
        )

    def _move(self, step: Array, change: Array) -> None:
        self.model.slopes += step[: len(self.inverse)]
        self.model.effects += step[len(self.inverse) :]
        self.raw += change

    def descend(self) -> float:
        """Take preconditioned conjugate gradients, and return the log likelihood gained."""
        model, gradient, n_slopes = self.model, self.gradient, len(self.inverse)
        direction = last = np.zeros(1)
        last_size, total = np.inf, 0.0
        for _ in range(_MAX_STEPS):
            downhill = -self.penalties * np.vstack([model.slopes, model.effects])
            downhill[:n_slopes] -= self.z.T @ gradient
            if len(self.diagonal):
                downhill[n_slopes:] -= self.design.transposed @ gradient
            scaled = np.vstack(
                [
                    self.inverse @ downhill[:n_slopes],
                    self.diagonal * downhill[n_slopes:],
                ]
            )
            size = np.vdot(scaled, downhill)
            if size < 2 * _TOLERANCE * self.dispersion:
                break
            # Polak and Ribiere's rule.
            direction = (
                scaled
                + max(np.vdot(scaled, downhill - last) / last_size, 0) * direction
            )
            if (slope := np.vdot(direction, downhill)) <= 0:
                direction, slope = scaled, size
            last, last_size, change = downhill, size, self._change(direction)
            longest = (
                np.inf
                if self.data.loss.is_squared
                else _MAX_CHANGE / (abs(change).max() + 1e-30)
            )
            # A trial step shows the curvature along the direction.
            trial = np.float32(min(1, longest))
            moved = self._gradient_at(self.raw + trial * change)
            bend = np.vdot(moved - gradient, change) / trial + np.vdot(
                self.penalties * direction, direction
            )
            length = np.float32(min(slope / max(bend, slope / 3), longest))
            self._move(length * direction, length * change)
            gradient = self._gradient_at(self.raw)
            total += length * slope / 2 / self.dispersion
        return total

    def finished(self) -> Linear:
        """Return the model without its idle terms, and with the trends that go on."""
        self.linearise()
        model, ramps = self.model, self.model.ramps
        model.slopes[model.slopes * self.signs[:, None] < 0] = 0
        places = self.design.places
        residuals = -self.gradient / (self.curvature + 1e-30)
        factors = np.zeros((2, len(ramps.fields)))

        def slopes_of(k: int) -> Array:
            """Return each row's slope on a ramp, with its levels' own."""
            return model.slopes[k] + model.effects[
                places[:, model.terms[:, 2] == k]
            ].sum(axis=1)

        for j in self.roles.trends:
            own = np.flatnonzero((ramps.fields == j) & ~ramps.is_flag)
            if not len(own):
                continue
            slopes = np.array([slopes_of(k) for k in own.tolist()])
            spans = (ramps.highs - ramps.lows)[own]
            effects = residuals + np.einsum("rk,kro->ro", self.z[:, own], slopes)
            # With a date's later ramps, the trend is the mean slope over its whole range.
            for side, shares in enumerate([spans == spans[0], spans / spans[0]]):
                trend = np.tensordot(
                    shares * ramps.scales[own[0]] / ramps.scales[own], slopes, 1
                )
                sign = 2 * side - 1
                factors[side, own] = shares * end_factor(
                    sign * self.z[:, own[0]],
                    sign * trend,
                    effects,
                    self.curvature,
                    self.dispersion,
                )
        # The noisier the fit, the sooner a far cell counts as wild. A date is seldom wild.
        fitted = self.raw - self.data.constant()
        signal = np.vdot(self.curvature, fitted**2) / fitted.size / self.dispersion
        reach = np.where(
            np.isin(ramps.fields, self.roles.dates),
            _MOST_REACH,
            np.clip(2 * signal**0.5, 1, _MOST_REACH),
        )
        is_used = self.design.by_term(np.count_nonzero(model.effects, axis=1))
        return replace(
            model,
            ramps=replace(
                ramps,
                below=factors[0],
                above=factors[1],
                fades=self.signs == 0,
                reach=reach,
            ),
            limits=_MAX_TREND * np.ptp(fitted, axis=0).astype(float),
            slopes=model.slopes.astype(float),
            intercept=model.slopes[-1].astype(float),
            terms=model.terms[is_used],
            effects=model.effects[is_used.repeat(self.design.sizes)].astype(float),
        )
