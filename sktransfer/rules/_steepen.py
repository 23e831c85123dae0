"""From a network to boxes: distil it into plain biradial units, and steepen those."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._models.rbf.network import Network
from .._models.rbf.start import start_network
from .._runtime.progress import quiet
from .._runtime.threads import Workers
from .._runtime.typing import Array, Pass
from .._tables.encoder import Encoder
from .._training.adam import adam, count_batches
from .._training.losses import LogLoss
from .._training.objective import Data, Trainee, draw_rows
from ..transfer import Biradial
from ._bins import Bins, Box

_N_BOXES = 32
_MAX_ROWS = 4000
# The slope penalty of each round, per unit, against the mean loss.
_GAMMAS = (0.0, 1e-3, 1e-2, 1e-1)
_STEPS_PER_ROUND = 100
_ALPHA = 0.01
# The weight, likewise, of the penalty sum 1 / b that widens windows.
_WIDENING = 3e-3
# A window with this share of the rows inside covers the data.
_COVERS = 0.995


@dataclass
class _Steepening(Network, tag="steepening"):
    """A biradial network whose gradient has, per row, that of two more penalties.

    They are gamma sum s^-2 (eq. 37), and a pull of each half-width towards infinity.
    """

    gamma: float = 0.0

    def forward(self, params: Array, X: Array, mask: Array | None = None) -> Pass:
        raw, vjp = super().forward(params, X, mask)

        def penalized(weights: Array) -> Array:
            gradient = vjp(weights)
            _, log_widths, log_slopes = np.hsplit(self.split(params)[0][0], 3)
            _, by_width, by_slope = np.hsplit(self.split(gradient)[0][0], 3)
            share = len(X) / self.n_units
            by_slope -= share * self.gamma * 2 * np.exp(-2 * log_slopes)
            by_width -= share * _WIDENING * np.exp(-log_widths)
            return gradient

        return raw, penalized


def steepening_rounds(
    data: Data, stand_ins: Array, rng: np.random.Generator, workers: Workers
) -> Iterator[Network]:
    """Yield plain biradial units after each round of training, until they are boxes."""
    data = data.take(draw_rows(data.weights, _MAX_ROWS, rng))
    network = start_network(
        [Biradial()], _N_BOXES, data, stand_ins, rng, linear=False, frozen=False
    )
    fields = {name: getattr(network, name) for name in network.__dataclass_fields__}
    trainee = Trainee.start(_Steepening(**fields), data, rng, _ALPHA)
    n_passes = max(1, _STEPS_PER_ROUND // count_batches(len(data)))
    for gamma in _GAMMAS:
        trainee.model = replace(trainee.trained(), gamma=gamma)
        adam([trainee], n_passes, workers, quiet)
        yield replace(network, params=trainee.params.astype(float))


def read_boxes(network: Network, encoder: Encoder, bins: Bins) -> list[Box]:
    """Return each unit's box, without the windows that cover the data."""
    (windows,), readout = network.split(network.params)
    centers, log_widths, _ = np.hsplit(windows, 3)
    # A table whose row b has, in each column, a value from that column's bin b.
    cells = np.full((bins.n_bins.max() + 1, len(bins.tops)), np.nan)
    for j, tops in enumerate(bins.tops):
        cells[: len(tops), j] = tops
    features = encoder.transform(cells)
    labels = LogLoss(max(2, readout.shape[1])).predict(readout).argmax(axis=1)
    shares = [
        np.bincount(codes, minlength=size + 1) / len(codes)
        for codes, size in zip(bins.codes, bins.n_bins, strict=True)
    ]
    boxes = []
    for center, half_width, label in zip(
        centers, np.exp(log_widths), labels, strict=False
    ):
        outside = abs(features - center) > half_width
        masks = {}
        for j in np.unique(encoder.columns[outside.any(axis=0)]).tolist():
            mask = ~outside[: bins.n_bins[j] + 1, encoder.columns == j].any(axis=1)
            if np.dot(mask, shares[j]) < _COVERS:
                masks[j] = mask
        boxes.append(bins.box(int(label), masks))
    return boxes
