"""The Shapley values of a network's sparse boxes, in closed form.

A box is a product of a few edges. With a the edges' values in the explained row, and b
those in a background row, the box is worth v(S) = prod_{k in S} a_k mean(prod_{k not in S} b_k)
when the edges in S are known. Moebius inversion writes v as a sum of terms that each need
all the edges of one set, and such a term is shared equally by those edges' columns.
"""

import numpy as np
from scipy import sparse

from ...._models.rbf.network import Network
from ...._runtime.threads import row_blocks
from ...._runtime.typing import Array
from ....transfer._base import Rows
from .nested import MAX_DEPTH, ROOT, NestedBoxes
from .sparse import SparseBoxes

# Each set of a box's edges, as a row of flags.
_SETS = (np.arange(2**MAX_DEPTH)[:, None] >> np.arange(MAX_DEPTH)) % 2
# The term for the set T is the sum over the sets S of this entry times v(S).
_MOEBIUS = (_SETS[:, None] >= _SETS).all(axis=2) * (-1.0) ** np.subtract.outer(
    *[_SETS.sum(axis=1)] * 2
)
# The products of all the sets are held for about this many boxes and rows at once.
_BLOCK_SIZE = 2**12


def has_boxes(network: object) -> bool:
    """Tell whether a model is a network with sparse boxes."""
    return isinstance(network, Network) and any(
        isinstance(units, NestedBoxes | SparseBoxes) for units in network.transfers
    )


class BoxValues:
    """The share of a network's raw outputs that comes from its sparse boxes.

    Parameters
    ----------
    network : Network
    players : ndarray of shape (n_features,)
        Each feature's column, or -1 if it reads several. Its boxes are then left out.
    n_players : int
    background : ndarray of shape (n_rows, n_features)
    """

    def __init__(
        self, network: Network, players: Array, n_players: int, background: Array
    ) -> None:
        self.stand_ins, self.n_players, self.groups = network.stand_ins, n_players, []
        geometry, readout = network.split(network.params)
        by_group = np.split(np.arange(network.n_units), np.cumsum(network.sizes))
        features, edges, paths = np.empty(0, int), np.empty((0, 2)), []
        for units, own, numbers in zip(
            network.transfers, geometry, by_group, strict=False
        ):
            if not isinstance(units, NestedBoxes | SparseBoxes):
                continue
            read, params, sides = units.edges(own)
            is_mixed = (sides != ROOT) & (players[read[sides // 2]] < 0)
            taken = readout[numbers] * ~is_mixed.any(axis=1, keepdims=True)
            weights = taken * network.gains[numbers, None]
            self.groups.append((units, own, weights))
            paths.append(np.where(sides == ROOT, ROOT, sides + 2 * len(features)))
            features, edges = np.r_[features, read], np.vstack([edges, params])
        # Boxes that each cut the whole space give both sides of every edge.
        self.halves = NestedBoxes(
            np.column_stack([np.full_like(features, ROOT), features])
        )
        self.edges, self.paths = edges, np.vstack(paths)
        owners = np.where(self.paths == ROOT, -1, players[features[self.paths // 2]])
        totals = sum(
            self._products(background[block]).sum(axis=2)
            for block in self._blocks(background)
        )
        # Reversed, the sets are their complements.
        means = np.transpose(totals)[:, ::-1, None] / len(background)
        self.coefficients = means * (_MOEBIUS.T @ _edge_shares(owners))
        places = np.flatnonzero(owners >= 0)
        self.by_player = sparse.csr_array(
            (np.ones(len(places)), (owners.flat[places], places)),
            (n_players, owners.size),
        )
        self.weights = np.vstack([weights for *_, weights in self.groups]).repeat(
            MAX_DEPTH, 0
        )

    def _blocks(self, X: Array) -> list[slice]:
        return list(row_blocks(len(X), max(8, _BLOCK_SIZE // len(self.paths))))

    def _products(self, X: Array) -> Array:
        """Return the product of each set of edges: (n_sets, n_boxes, n_rows)."""
        sides = self.halves._evaluate(self.edges, Rows.of(X, self.stand_ins))[0].T
        sides = np.vstack([sides, np.ones(len(X))])
        products = np.ones((len(_SETS), len(self.paths), len(X)))
        for k, own in enumerate(self.paths.T):
            np.multiply(products[: 2**k], sides[own], out=products[2**k : 2 ** (k + 1)])
        return products

    def predict(self, X: Array) -> Array:
        """Return the boxes' share of the raw outputs."""
        rows = Rows.of(X, self.stand_ins)
        total = np.zeros((self.weights.shape[1], len(X)))
        for units, own, weights in self.groups:
            outputs = units._evaluate(own.astype(X.dtype), rows)[0].T
            total += np.dot(weights.T.astype(X.dtype), outputs)
        return total.T

    def explain(self, X: Array) -> Array:
        """Return the values of that share, of shape (n_rows, n_players, n_outputs)."""
        by_edge = self._products(X).transpose(1, 2, 0) @ self.coefficients
        by_row = by_edge.transpose(1, 0, 2).reshape(len(X), -1, 1)
        return np.array([self.by_player @ (own * self.weights) for own in by_row])


def _edge_shares(owners: Array) -> Array:
    """Return each edge's share of each set's term: (n_boxes, n_sets, MAX_DEPTH).

    A column's share is divided among its edges in the set.
    """
    n_alike = np.maximum(_SETS @ (owners[:, :, None] == owners[:, None]), 1)
    parts = _SETS / n_alike
    return parts / np.maximum(parts.sum(axis=2, keepdims=True), 1)
