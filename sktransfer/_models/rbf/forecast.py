"""What a forecaster learns from: recent rows most, and an amount as a product of effects."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ..._training.losses import Tweedie
from ..._training.objective import Data
from .network import Network

# The latest row weighs e to this power times as much as the earliest.
_RECENCY = 3.0
# An amount's mean lies at most this many standard deviations above 0.
_MAX_MEAN = 3.0
# No forecast of an amount passes this multiple of the largest one in training.
_MAX_GROWTH = 3.0


def favouring_recent(data: Data, clock: Array) -> Data:
    """Return the rows with more weight the later they are. Undated ones count as the earliest."""
    ranks = rankdata(np.where(np.isnan(clock), -np.inf, clock))
    weights = data.weights * np.exp(_RECENCY * ranks / len(ranks))
    return replace(data, weights=weights * (data.weights.mean() / weights.mean()))


@dataclass
class Amounts(Record, tag="amounts"):
    """raw = floors + means * e^min(network(x), ceilings).

    When sales or traffic grow, their daily and seasonal swings grow with them. Effects that
    multiply carry that into the future, and effects that add do not.
    """

    floors: Array
    means: Array
    ceilings: Array
    network: Any = None

    @classmethod
    def of(cls, data: Data) -> "Amounts | None":
        """Return the link for a target that is never negative and varies by much of its mean."""
        if not data.loss.is_squared:
            return None
        floors = np.broadcast_to(data.loss.option, data.baseline.shape).astype(float)
        means = data.baseline - floors  # The target is standardised.
        if not ((means > 0) & (means < _MAX_MEAN)).all():
            return None
        largest = (data.y.max(axis=0) - floors) / means
        return cls(floors, means, np.log(_MAX_GROWTH * largest))

    def as_multiples(self, data: Data) -> Data:
        """Return the rows with their targets as multiples of the mean, under Poisson's loss."""
        y = np.maximum(data.y - self.floors, 0) / self.means
        return replace(data, y=y.astype(np.float32), loss=Tweedie())

    def around(self, network: Network) -> "Amounts":
        """Return the link with the network that was trained on those multiples."""
        return replace(self, network=network)

    def _linked(self, logs: Array) -> Array:
        return self.floors + self.means * np.exp(np.minimum(logs, self.ceilings))

    def predict(self, X: Array) -> Array:
        """Return raw outputs on the scale of the main network's."""
        return self._linked(self.network.predict(X))

    def graph(self, X: Array) -> Array:
        """State `predict` for `export`."""
        return self._linked(self.network.graph(X))
