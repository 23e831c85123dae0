"""The encoder of the networks, which adds features that are learned from the target."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from .._runtime.typing import Array
from .columns import Columns
from .cross_fitting import CrossFit
from .encoder import Encoder, encode_rows, take_rows
from .fields import Field, Ignored, Number
from .level_means import category_lookups, combination_lookups
from .lookups import level_codes
from .sample import Sample
from .schema import Schema
from .training import learn_scores


@dataclass
class Observations:
    """A table with its cells and target, and the rows that are to be encoded.

    Where some cells are learned from the target, `unseen` has the rows' cells as learned
    without their own folds.
    `hidden` has, by category, the observations whose features treat their level as new.
    """

    table: Columns
    cells: Array
    y: Array
    sample: Sample
    unseen: Array | None = None
    hidden: dict[int, Array] = field(default_factory=dict)


def _recast(schema: Schema, columns: Array, make: Callable[[int], Field]) -> Schema:
    """Return a schema with other fields for some of the table's columns."""
    fields = [make(f.source) if f.source in columns else f for f in schema.fields]
    return replace(schema, fields=fields)


def fit_and_encode(
    schema: Schema,
    seen: Observations,
    rising: Array,
    may_interact: Callable[[Any], bool],
    **options: Any,
) -> tuple[Schema, Encoder, Array]:
    """Return the schema with its scores, an encoder, and the observations' features.

    `seen.cells` gains the scores too. The other arguments are those of `Encoder.fit`.
    """
    sample, table = seen.sample, seen.table
    fit = CrossFit.of(sample, seen.y[sample.rows])
    free = _recast(schema, rising, partial(Ignored, reason="constrained"))
    lookups, shown = category_lookups(fit, free, seen.cells)
    lookups += combination_lookups(fit, free, seen.cells, may_interact)
    scores = learn_scores(fit, schema, table, seen.cells, shown, rising)

    cells = take_rows(seen.cells, sample.rows, len(scores) + len(lookups))
    for j, (_, unseen) in enumerate([*scores, *lookups], len(schema.fields)):
        cells[:, j] = unseen
    if scores:
        schema = replace(schema, fields=[*schema.fields, *(s for s, _ in scores)])
        added = (score.read(table[score.source]) for score, _ in scores)
        seen.cells = np.column_stack([seen.cells, *added])
        seen.unseen = np.ascontiguousarray(cells[:, : len(schema.fields)])
    for j, shows in shown.items():
        codes = level_codes(cells[:, j])
        hidden = np.flatnonzero(~shows[fit.folds, codes] & (codes >= 0))
        cells[hidden, j] = np.nan
        seen.hidden |= {j: hidden} if len(hidden) else {}
    looked_up = [Number(schema.sources[lookup.inputs[0]]) for lookup, _ in lookups]
    widened = _recast(Schema([*schema.fields, *looked_up], []), rising, Number)
    sample = replace(sample, rows=np.arange(len(cells)))
    encoder = Encoder.fit(widened, cells, sample, rising=rising, **options)
    features = encode_rows(encoder, cells, sample.rows)
    return schema, replace(encoder, lookups=[one for one, _ in lookups]), features
