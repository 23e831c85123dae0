"""From a user's table and target to the schema, the cells and the observations."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._runtime.typing import Array
from .columns import WHOLE, Columns
from .cross_fitting import CrossFit
from .observations import Target
from .sample import Sample, distinct_rows
from .schema import Schema
from .scores import Learned, sparse_scores, text_scores


def read_sample(
    schema: Schema, table: Columns, target: Target, keep_unseen: bool = False
) -> tuple[Array, Sample]:
    """Return a table's cells, and its separate observations."""
    cells = schema.read(table, keep_unseen=keep_unseen)
    identities, categorical = schema.identify(table, cells)
    return cells, distinct_rows(
        identities, target.y, target.weights, categorical, target.groups, target.times
    )


def with_scores(
    schema: Schema, table: Columns, cells: Array, sample: Sample, y: Any
) -> tuple[Schema, Array]:
    """Return the schema with scores of what it left `unread`, and the cells to train on.

    In these cells a row of the sample has the scores that were learned without its fold.
    """
    if not schema.unread:
        return schema, cells
    fit, learned = CrossFit.of(sample, y[sample.rows]), list[Learned]()
    for j in schema.unread:
        if j == WHOLE:
            learned += sparse_scores(fit, table[j], np.empty(0, int))
        else:
            learned += text_scores(fit, j, table[j])
    added = np.empty((len(cells), len(learned)))
    for k, (score, unseen) in enumerate(learned):
        added[:, k] = score.read(table[score.source])
        added[sample.rows, k] = unseen
    fields = [*schema.fields, *(score for score, _ in learned)]
    return replace(schema, fields=fields), np.column_stack([cells, added])
