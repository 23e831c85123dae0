"""The graph from cells to features. In both, the rows are the last axis."""

from typing import Any

import numpy as np

from .._tables.encoder import _LIMIT, IS_MISSING, LEVEL, NUMBER, Encoder
from .._tables.lookups import _MULTIPLIERS, Lookup
from .._tables.supervised import MeansEncoder


def _look_up(lookup: Lookup, cells: Any, codes: Any) -> Any:
    table = lookup.table.astype(float)
    if lookup.keys is None:
        return cells.graph.constant(table)[codes[lookup.inputs]]
    if len(lookup.inputs) > 1:
        keys = _MULTIPLIERS[None, : len(lookup.inputs)] @ codes[lookup.inputs]
    else:
        values: Any = cells[lookup.inputs]
        rounded = values.astype(np.float32).astype(float)
        keys = np.where(values == np.floor(values), values, rounded)
    return keys.look_up(lookup.keys, table[:-1], table[-1])


def look_up(lookups: list[Lookup], cells: Any) -> list[Any]:
    """Return each lookup's values, of shape (1, n_rows)."""
    # Only the categories' codes are used. A missing one, which is NaN, becomes -1.
    codes = np.where(abs(cells) < 2**31, cells, -1).astype(np.int64)
    return [_look_up(lookup, cells, codes) for lookup in lookups]


def _numbers(encoder: Encoder, cells: Any) -> Any:
    origins, bends, means, scales = encoder._constants[1:, :, None]
    values = cells[encoder.inputs]
    z = np.clip((values - origins) / bends, -1e150, 1e150)
    z = np.clip(
        ((np.arcsinh(z) if encoder.warp else z) - means) / scales, -_LIMIT, _LIMIT
    )
    if encoder.bound < np.inf:
        z = z / np.sqrt(1 + np.square(z / encoder.bound))
    return z + 0 * values  # NaN stays, whatever clipping made of it.


def _indicators(encoder: Encoder, is_on: Any) -> Any:
    """Return features of two values, which are worked out here once and for all."""
    both = np.tile([0.0, 1.0], (len(encoder.kinds), 1))
    off, on = np.hsplit(encoder._encode(both, np.full_like(encoder.kinds, NUMBER)), 2)
    return off + (on - off) * is_on.astype(float)


def _levels(encoder: Encoder, cells: Any) -> Any:
    values = cells[encoder.inputs]
    return _indicators(encoder, values == encoder.levels[:, None]) + 0 * values


def _flags(encoder: Encoder, cells: Any) -> Any:
    return _indicators(encoder, np.isnan(cells[encoder.inputs]))


def encode(encoder: Encoder | MeansEncoder, cells: Any) -> Any:
    """Return what ``encoder.transform`` does, transposed."""
    if isinstance(encoder, MeansEncoder):
        added = look_up(encoder.lookups, cells)
        return encode(encoder.inner, np.concatenate([cells, *added]))
    parts = [
        make(encoder.select(encoder.kinds == kind), cells)
        for kind, make in {NUMBER: _numbers, LEVEL: _levels, IS_MISSING: _flags}.items()
        if kind in encoder.kinds
    ]
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts)[encoder.kinds.argsort(kind="stable").argsort()]
