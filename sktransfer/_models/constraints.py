"""A user's monotonic and interaction constraints, by column."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.typing import Array


class Constraints(NamedTuple):
    """What each column, field or feature may do.

    Attributes
    ----------
    directions : ndarray of shape (n,)
        1 if the output must rise with it, -1 if it must fall, or 0.
    sets : ndarray of shape (n, n_sets)
        Whether it is in each set of those that may interact.
    in_pairs : bool
        Whether any two sets may interact too.
    is_additive : bool
        Whether no two columns of the table may interact.
    """

    directions: Array
    sets: Array
    in_pairs: bool = False
    is_additive: bool = False

    @classmethod
    def free(cls, count: int) -> "Constraints":
        """Return no constraint."""
        return cls(np.zeros(count, int), np.ones((count, 1), bool))

    @classmethod
    def read(
        cls, monotonic: Any, interaction: Any, n_columns: int, names: Array | None
    ) -> "Constraints":
        """Check `monotonic_cst` and `interaction_cst`.

        A last row stands for a wide sparse matrix as a whole, which is free.
        """
        known = [] if names is None else names.tolist()
        directions = np.append(_read_directions(monotonic, n_columns, known), 0)
        if interaction is None:
            return cls.free(n_columns + 1)._replace(directions=directions)
        sets = _read_sets(interaction, n_columns, known)
        in_pairs = isinstance(interaction, str) and interaction == "pairwise"
        is_additive = bool(sets.sum(axis=0).max() == 1 and not in_pairs)
        sets = np.pad(sets, [(0, 1), (0, 0)], "maximum")
        return cls(directions, sets, in_pairs, is_additive)

    @property
    def limits_interactions(self) -> bool:
        """Whether some may not interact."""
        return not self.sets.all(axis=0).any()

    @property
    def are_free(self) -> bool:
        """Whether there is no constraint."""
        return not (self.directions.any() or self.limits_interactions)

    def take(self, columns: Array) -> "Constraints":
        """Return the constraints of the fields or features that come from some columns."""
        sets = self.sets[columns]
        sets = np.ascontiguousarray(sets[:, sets.any(axis=0)])
        return self._replace(directions=self.directions[columns], sets=sets)

    def allow(self, members: Any) -> bool:
        """Tell whether some may interact."""
        is_pair = self.in_pairs and len(members) <= 2
        return is_pair or bool(self.sets[list(members)].all(axis=0).any())


def _read_directions(given: Any, n_columns: int, names: list[Any]) -> Array:
    values = [0] * n_columns if given is None else given
    if isinstance(given, dict):
        if unknown := [name for name in given if name not in names]:
            raise ValueError(
                f"monotonic_cst names {unknown}, which are not columns of X."
            )
        values = [given.get(name, 0) for name in names or range(n_columns)]
    if np.shape(values) != (n_columns,) or not all(v in (-1, 0, 1) for v in values):
        raise ValueError(
            f"monotonic_cst must give 1, -1 or 0 for each of the {n_columns} columns, or "
            f"be a dict of those by column name; got {given!r}."
        )
    return np.array(values, int)


def _read_sets(given: Any, n_columns: int, names: list[Any]) -> Array:
    if isinstance(given, str) and given in ("no_interactions", "pairwise"):
        return np.eye(n_columns, dtype=bool)
    places = {j: j for j in range(n_columns)} | {n: j for j, n in enumerate(names)}
    try:
        if isinstance(given, str) or any(isinstance(group, str) for group in given):
            raise TypeError
        groups = [[places[column] for column in group] for group in given]
    except (KeyError, TypeError) as error:
        raise ValueError(
            'interaction_cst must be "no_interactions", "pairwise", or a list of sets of '
            f"X's columns, by name or position; got {given!r}."
        ) from error
    # As in HistGradientBoosting, the columns that no set lists are one more set.
    sets = np.zeros((n_columns, len(groups) + 1), bool)
    for k, group in enumerate(groups):
        sets[group, k] = True
    sets[:, -1] = ~sets.any(axis=1)
    return sets
