"""The best rules of each size, by adding, revising and pruning them. It serves both forms."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .._runtime.typing import Array
from ._bins import Box
from ._problem import TOLERANCE, Fit, Slot, opposite

#: A new rule starts with at most this many conditions.
MAX_START = 4
#: A step scans at most this many columns, drawn at random.
MAX_SCANNED = 24
# A step looks at this many rules, drawn at random, to tighten them or to relax them.
_N_TIGHTENED, _N_RELAXED = 2, 8
# This many of a step's options are fitted exactly.
_N_FINALISTS = 2
# Growth ends after this many steps in a row have found nothing.
_N_TRIES = 3
# The last of those steps starts a rule on each of this many columns.
_N_PAIRED = 6
# Of the known boxes, a step weighs this many.
_N_RECALLED = 64
# Rules grow this many conditions, and this share, past the limit before they are pruned.
_OVERSHOOT, _OVERSHOOT_SHARE = 3, 0.1


@dataclass
class Search:
    """A local search, which remembers the best fit of each size.

    Attributes
    ----------
    known : list of Box
        Candidates for rules: the network's boxes, and rules that were pruned.
    chances : ndarray of shape (n_columns,)
        How likely each column is to be scanned in a step, if not all can be.
    """

    known: list[Box]
    chances: Array
    rng: np.random.Generator
    best: dict[int, Fit] = field(default_factory=dict)

    def _note(self, fit: Fit) -> Fit:
        rival = self.best.get(fit.size)
        if rival is None or fit.objective > rival.objective + TOLERANCE:
            self.best[fit.size] = fit
        return fit

    def at_most(self, size: int) -> Fit:
        """Return the best fit so far of no more conditions."""
        fits = (self.best[n] for n in sorted(self.best) if n <= size)
        return max(fits, key=lambda fit: round(fit.objective, 6))

    def _columns(self) -> Array:
        keys = self.rng.exponential(size=len(self.chances)) / self.chances
        return np.sort(keys.argsort()[:MAX_SCANNED])

    def _some(self, count: int, most: int) -> list[int]:
        return self.rng.permutation(count)[:most].tolist()

    def _revise(self, fit: Fit, k: int, *, swap: bool) -> Fit:
        columns = self._columns() if swap else np.empty(0, int)
        box = fit.slot(k).revise(fit.boxes[k], columns)
        if box is fit.boxes[k]:
            return fit
        revised = fit.edited(k, k + 1, box)
        is_better = revised.objective > fit.objective and revised.size <= fit.size
        return self._note(revised) if is_better else fit

    def polish(self, fit: Fit, *, swap: bool = True, most: int | None = None) -> Fit:
        """Move conditions to their best cuts; with `swap`, on any column."""
        for k in self._some(len(fit.boxes), most or len(fit.boxes)):
            fit = self._revise(fit, k, swap=swap)
        return fit

    def _grown(
        self, slot: Slot, firsts: Array, columns: Array, room: int
    ) -> Iterator[Box]:
        """Yield boxes that grow from both sides of the best cut on the columns `firsts`."""
        problem = slot.problem
        first = slot.tighten(problem.everywhere, firsts)
        if first is None:
            return
        other = opposite(first.cuts[0], problem.bins)
        for box in [first, *([problem.everywhere.plus(other)] if other else [])]:
            yield box
            while len(box) < min(room, MAX_START):
                tighter = slot.tighten(box, columns)
                if tighter is None:
                    break
                yield tighter
                before, after = slot.values([box, tighter])
                if after < before + (after / len(tighter) / 2 if len(box) > 1 else 0):
                    break
                box = tighter

    def _larger(
        self, fit: Fit, room: int, *, is_stuck: bool
    ) -> Iterator[tuple[Fit, int]]:
        """Yield fits with one more rule or condition, and the position of that rule."""
        problem, used = fit.problem, fit.used()
        boxes = [self.known[k] for k in self._some(len(self.known), _N_RECALLED)]
        slots = fit.openings(0 if is_stuck else int(self.rng.random() * len(fit.boxes)))
        columns = self.rng.permutation(self._columns())
        if is_stuck:  # Two conditions may tell nothing alone, and much together.
            for firsts in columns[:_N_PAIRED, None]:
                boxes += self._grown(slots[-1], firsts, columns, min(room, 2))
        else:
            for slot in slots:
                count = math.ceil(len(columns) * self.rng.uniform(0.3, 1.2))
                boxes += self._grown(slot, columns[:count], columns, room)
        boxes = [box for box in boxes if len(box) <= room]
        if boxes:
            gains, positions = fit.gains(boxes)
            rates = (gains - problem.penalties(boxes, used)) / list(map(len, boxes))
            for i in np.argsort(-rates.round(7), kind="stable")[:_N_FINALISTS]:
                k = int(positions[i])
                yield fit.edited(k, k, boxes[i]), k
        for k in self._some(len(fit.boxes), _N_TIGHTENED):
            slot, box = fit.slot(k), fit.boxes[k]
            tighter = slot.tighten(box, self._columns())
            if tighter and np.diff(slot.values([box, tighter]))[0] > 0:
                yield fit.edited(k, k + 1, tighter), k

    def _smaller(self, fit: Fit) -> Iterator[tuple[Fit, int]]:
        """Yield fits without one rule or condition, and the position of what is left of it."""
        penalties = [
            fit.problem.penalties([box], fit.used(k))[0]
            for k, box in enumerate(fit.boxes)
        ]
        rates = (fit.losses() - penalties) / list(map(len, fit.boxes))
        for k in np.argsort(rates.round(7), kind="stable")[:_N_FINALISTS].tolist():
            yield fit.edited(k, k + 1), -1
        long = [k for k, box in enumerate(fit.boxes) if len(box) > 1]
        options = []
        for k in (long[i] for i in self._some(len(long), _N_RELAXED)):
            box = fit.boxes[k]
            shorter = [box.minus(cut) for cut in box.cuts]
            before, *after = fit.slot(k).values([box, *shorter])
            options.append((before - max(after), k, shorter[int(np.argmax(after))]))
        for _, k, box in sorted(options)[:_N_FINALISTS]:
            yield fit.edited(k, k + 1, box), k

    def _step(self, fit: Fit, options: Iterator[tuple[Fit, int]]) -> Fit:
        """Take the option that gains most, or loses least, per condition."""

        def rate(option: tuple[Fit, int]) -> float:
            change = option[0].objective - fit.objective
            return round(change / max(abs(option[0].size - fit.size), 1), 7)

        chosen, k = max(options, key=rate, default=(fit, -1))
        self._note(chosen)
        return chosen if k < 0 else self._revise(chosen, k, swap=False)

    def grow(self, fit: Fit, limit: int) -> Fit:
        """Add conditions up to a limit, while they gain more than their penalty."""
        self._note(fit)
        n_failures = 0
        while fit.size < limit and n_failures < _N_TRIES:
            options = self._larger(
                fit, limit - fit.size, is_stuck=n_failures == _N_TRIES - 1
            )
            larger = self._step(fit, options)
            if larger.objective > fit.objective + TOLERANCE:
                fit, n_failures = self.polish(larger, swap=False, most=2), 0
            else:
                n_failures += 1
        return fit

    def prune(self, fit: Fit, limit: int) -> Fit:
        """Remove conditions down to a limit, and further while that improves the objective."""
        while fit.boxes:
            smaller = self._step(fit, self._smaller(fit))
            if fit.size <= limit:  # The other rules may only have to move their edges.
                smaller = self.polish(smaller, swap=False, most=_N_RELAXED)
                if smaller.objective <= fit.objective:
                    break
            fit = smaller
        return fit

    def run(self, fit: Fit, limit: int, n_rounds: int) -> Fit:
        """Grow rules and prune them; then, round by round, drop some of the best and repeat."""
        ceiling = round(limit * (1 + _OVERSHOOT_SHARE)) + _OVERSHOOT
        for _ in range(n_rounds):
            fit = self.polish(self.grow(fit, ceiling))
            keys = {box.key for box in self.known}
            self.known += [box for box in fit.boxes if box.key not in keys]
            self.polish(self.prune(fit, limit))
            fit = self.at_most(limit)
            for _ in range(min(len(fit.boxes), int(self.rng.integers(1, 4)))):
                k = int(self.rng.integers(len(fit.boxes)))
                fit = fit.edited(k, k + 1)
            fit = fit.allowed()
        return self.at_most(limit)
