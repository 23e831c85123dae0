"""Learning a whole table as a shuffled stream, repeated for as long as that helps."""

from copy import deepcopy

import numpy as np

from ..._runtime.progress import Progress
from ..._runtime.threads import row_blocks
from ..._runtime.typing import Array
from ..._tables.folds import hold_out
from ..._tables.sample import distinct_rows
from ..._training.losses import LogLoss
from .stream import Stream

# "auto" makes passes up to about this many updates, and this many passes.
_MAX_UPDATES, _MAX_PASSES = 20_000, 100
# It stops when the later half of its passes, and at least this many, have not helped.
_PATIENCE = 3
_SCALE_ROWS = 20_000
# The process noise falls to this share over the last passes, so that the filter settles.
_SETTLING = 1e-3
# The noise's share of a held-out squared error; the rest is the parameters' uncertainty.
_NOISE_SHARE = 0.7


def _loss(stream: Stream, cells: Array, targets: Array) -> Array:
    """Return the log loss, or each output's squared error on its own scale."""
    raw, y, weights = stream.predict(cells), targets[:, :-1], targets[:, -1]
    if not stream.is_classifier:
        return np.mean(np.square((raw - y) / stream.scales), axis=0)
    labels = y.argmax(axis=1) if y.shape[1] > 1 else y[:, 0].astype(int)
    return np.array([np.mean(weights * LogLoss(max(2, y.shape[1]))(raw, labels)[0])])


def learn_table(
    stream: Stream,
    cells: Array,
    targets: Array,
    n_passes: int | None,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Stream, list[float]]:
    """Return the trained stream, and the loss on a sample of the rows after each pass.

    If `n_passes` is None it is chosen on held-out rows, which are then learned too.
    """
    y, weights = targets[:, :-1], np.ones(len(cells))
    distinct = distinct_rows(cells, y, weights, stream.encoder.categorical)
    splits = hold_out(distinct, y[distinct.rows], 1, rng)
    cells, targets = cells[distinct.rows], targets[distinct.rows]
    targets[:, -1] *= distinct.weights
    order = rng.permutation(len(cells))
    stream.restart(cells[order[:_SCALE_ROWS]], targets[order[:_SCALE_ROWS], :-1])
    stream.has_scales = True
    most = int(np.clip(_MAX_UPDATES // len(cells), 1, _MAX_PASSES))
    curve: list[float] = []
    sample, unseen_loss = order[-512:], None

    def run(rows: Array) -> float:
        rows = rng.permutation(rows)
        for block in row_blocks(len(rows)):
            stream.learn(cells[rows[block]], targets[rows[block]])
        curve.append(float(_loss(stream, cells[sample], targets[sample]).mean()))
        return curve[-1]

    if n_passes is None and most > 1 and splits:
        rest, held_out = splits[0]
        best, unseen_loss, n_best = stream, np.array([np.inf]), 0
        with progress.phase("validation", most) as report:
            for count in range(1, most + 1):
                run(rest)
                loss = _loss(stream, cells[held_out], targets[held_out])
                if loss.mean() < 0.99 * unseen_loss.mean():
                    best, unseen_loss, n_best = deepcopy(stream), loss, count
                if report(float(loss.mean())) or count - n_best >= max(
                    _PATIENCE, n_best
                ):
                    break
        stream, n_passes = best, 1 + n_best // 4
        del curve[n_best:]
    n_passes = n_passes or min(most, 4)
    with progress.phase("training", n_passes) as report:
        for count in range(n_passes):
            stream.agility = _SETTLING ** (count / n_passes)
            if report(run(order)):
                break
    stream.agility = 1.0
    if unseen_loss is not None and not stream.is_classifier:
        # Errors on rows that were learned before understate the noise.
        stream.network.noise = np.maximum(
            stream.network.noise, _NOISE_SHARE * unseen_loss
        )
    return stream, curve
