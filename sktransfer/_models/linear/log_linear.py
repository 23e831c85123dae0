"""A linear part on the log scale, for an amount whose effects multiply.

A store that is ten times as large has ten times the seasonal swing, and the growth.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ..._training.losses import Tweedie
from ..._training.objective import Data
from .fitting import fit_linear
from .model import Linear
from .roles import Roles

# No prediction is over about this many times the greatest training target.
_MOST = 3.0


@dataclass
class LogLinear(Record, tag="log_linear"):
    """raw = floors + share e^whole + (1 - share) e^dated.

    Attributes
    ----------
    whole, dated : Linear
        The model of the logarithm, and the part of it that follows dates.
    floors, tops : ndarray of shape (n_outputs,)
        The raw output that stands for a target of 0, and the greatest logarithm.
    share : float
    """

    whole: Linear
    dated: Linear
    floors: Array
    tops: Array
    share: float = 1.0

    @classmethod
    def fit(cls, data: Data, roles: Roles) -> "LogLinear":
        """Fit it by Poisson's deviance, which keeps the totals right."""
        floors = np.asarray(data.loss.option, float)
        amounts = np.maximum(data.y - floors, 0).astype(data.y.dtype)
        data = replace(data, y=amounts, loss=Tweedie())
        whole = fit_linear(data, roles)
        tops = np.log(_MOST * amounts.max(axis=0) + 1e-9, dtype=float)
        tops = np.ceil(4 * tops) / 4  # Rounded, so that it gives no row's target away.
        dated = whole.shrunk(0, data.baseline)
        shift = data.loss.best_shift(dated.predict(data.cells), amounts, data.weights)
        dated = replace(dated, intercept=dated.intercept + shift)
        return cls(whole, dated, floors, tops)

    def predict(self, cells: Any) -> Any:
        """Return the raw outputs of a block of rows. `export` traces this code too."""
        raw = self.floors
        for part, share in (self.whole, self.share), (self.dated, 1 - self.share):
            if share:
                raw = raw + share * np.exp(np.minimum(part.predict(cells), self.tops))
        return raw

    @property
    def fields(self) -> Array:
        """The columns of the cells that it reads."""
        return self.whole.fields

    def damped(self, factor: float) -> "LogLinear":
        """Return a copy with a factor on the trends past the ranges."""
        whole, dated = self.whole.damped(factor), self.dated.damped(factor)
        return replace(self, whole=whole, dated=dated)

    def shrunk(self, share: float, baseline: Array) -> "LogLinear":
        """Return a copy in which all but the dates' part is cut to a share."""
        return replace(self, share=float(share))


def fit_sum_or_product(data: Data, roles: Roles) -> Linear | LogLinear:
    """Return a linear part, on the log scale if that suits a panel of amounts better.

    Other tables keep the sum: the network corrects it, and an exponential can explode.
    """
    linear = fit_linear(data, roles)
    is_amount = data.loss.is_squared and np.isfinite(data.loss.option).all()
    is_free = data.offset is None and not roles.constraints.limits_interactions
    is_panel = not np.isin(linear.categories[linear.series], roles.seasons).all()
    if not (is_amount and is_free and is_panel):
        return linear
    # A product needs fewer terms than a sum, so the training rows do not flatter it.
    parts: list[Linear | LogLinear] = [linear, LogLinear.fit(data, roles)]
    return min(parts, key=lambda part: data.mean_loss(part.predict(data.cells)))
