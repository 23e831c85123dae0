"""What each column of the cells is to a linear part."""

from typing import NamedTuple

import numpy as np

from ..._runtime.typing import Array
from ..._tables.fields import Number
from ..._tables.schema import Schema
from ..._tables.scores import Score
from ..constraints import Constraints

# The parts of a date that are seasons, and one more than their greatest value.
_SEASONS = {"hour": 24, "month": 13}
# A regression costs the cube of its slopes, so only this many numbers get one.
_MAX_NUMBERS = 500


class Roles(NamedTuple):
    """Positions among the columns of the cells, and the constraints on those.

    Attributes
    ----------
    numbers : ndarray
        They have a slope.
    trends, dates, flags : ndarray
        The numbers whose slope may go on past their range, that count time, and that
        have an effect where they are missing.
    scores : ndarray
        The numbers that are learned from texts. Training sees them only with noise.
    categories, sizes : ndarray
        The categories and seasons, and their numbers of levels, with "missing".
    seasons : ndarray
        Those that are parts of a date.
    constraints : Constraints
    """

    numbers: Array
    trends: Array
    dates: Array
    flags: Array
    scores: Array
    categories: Array
    sizes: Array
    seasons: Array
    constraints: Constraints

    @classmethod
    def of(cls, schema: Schema, used: Array, constraints: Constraints) -> "Roles":
        """Give roles to the categories, and to the numbers of the table's `used` columns."""
        sources, constraints = schema.sources, constraints.take(schema.sources)
        directions = constraints.directions
        parts = [getattr(field, "part", "") for field in schema.fields]
        sizes = np.array(
            [
                _SEASONS.get(part, len(levels or ()))
                for part, levels in zip(parts, schema.levels, strict=True)
            ]
        )
        is_used, is_date = np.isin(sources, used), np.equal(parts, "elapsed")
        is_category = (sizes > 0) & (directions == 0)
        is_ranked = schema.ordered & ((sizes > 2) | (directions != 0))
        numbers = np.flatnonzero(
            is_used & (is_ranked | ~schema.categorical & (sizes == 0))
        )[:_MAX_NUMBERS]
        has_trend = is_date | [isinstance(field, Number) for field in schema.fields]
        is_score = np.array([isinstance(field, Score) for field in schema.fields])
        firsts = np.unique(sources, return_index=True)[1]
        return cls(
            numbers,
            numbers[has_trend[numbers]],
            np.flatnonzero(is_date & (directions == 0)),
            numbers[np.isin(numbers, firsts)],
            numbers[is_score[numbers]],
            np.flatnonzero(is_category),
            sizes[is_category] + 1,
            np.flatnonzero(is_category & np.not_equal(parts, "")),
            constraints,
        )

    def numbers_alone(self) -> "Roles":
        """Return the roles without the categories, and with no trend past a range."""
        none = self.numbers[:0]
        return self._replace(trends=none, dates=none, categories=none, sizes=none)

    def in_a_stream(self) -> "Roles":
        """Return the roles without the plain numbers, which a network follows as they drift."""
        none = self.numbers[:0]
        return self._replace(numbers=self.scores, trends=none, dates=none, flags=none)
