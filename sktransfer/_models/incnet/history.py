"""A stream's size and error over time, in bounded memory."""

from dataclasses import dataclass, field

import numpy as np

from ..._runtime.storage import Record

_MAX_POINTS = 512


@dataclass
class History(Record, tag="history"):
    """The size and the mean squared error, in ever longer spans of rows."""

    n_units: list[int] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    span: int = 1
    total: float = 0.0
    count: int = 0

    def record(self, errors: list[float], factor: float, n_units: int) -> None:
        """Take in some rows' squared errors, times a factor."""
        for error in errors:
            self.total += error * factor
            self.count += 1
            if self.count == self.span:
                self.n_units.append(n_units)
                self.errors.append(self.total / self.count)
                self.total, self.count = 0.0, 0
                if len(self.errors) == _MAX_POINTS:
                    self.errors = np.reshape(self.errors, (-1, 2)).mean(axis=1).tolist()
                    self.n_units, self.span = self.n_units[1::2], 2 * self.span
