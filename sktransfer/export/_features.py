"""The graph from cells to features, in which the rows are the last axis."""

from typing import Any

import numpy as np

from .._tables.encoder import _LIMIT, IS_MISSING, LEVEL, NUMBER, Encoder
from .._tables.lookups import Lookup


def look_up(lookup: Lookup, cells: Any) -> Any:
    """Return what ``lookup(cells)`` does."""
    keys: Any = lookup.row_keys(cells)
    table = lookup.table.astype(float)
    if lookup.keys is None:
        return cells.graph.constant(table)[keys]
    return keys.look_up(dict(zip(lookup.keys, table[:-1], strict=True)), table[-1])


def _numbers(encoder: Encoder, cells: Any) -> Any:
    origins, bends, means, scales = encoder._constants[1:, :, None]
    values = cells[encoder.inputs]
    z = np.clip((values - origins) / bends, -1e150, 1e150)
    z = np.arcsinh(z) if encoder.warp else z
    z = np.clip((z - means) / scales, -_LIMIT, _LIMIT)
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


def encode(encoder: Encoder, cells: Any) -> Any:
    """Return what ``encoder.transform`` does, transposed."""
    added = [look_up(lookup, cells)[None] for lookup in encoder.lookups]
    cells = np.concatenate([cells.T, *added])
    parts = [
        make(encoder.select(encoder.kinds == kind), cells)
        for kind, make in {NUMBER: _numbers, LEVEL: _levels, IS_MISSING: _flags}.items()
        if kind in encoder.kinds
    ]
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts)[encoder.kinds.argsort(kind="stable").argsort()]
