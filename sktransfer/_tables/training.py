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
    schema: Schema,
    table: Columns,
    target: Target,
    keep_unseen: bool = False,
    offset: Array | None = None,
) -> tuple[Array, Sample]:
    """Return a table's cells, and its separate observations."""
    cells = schema.read(table, keep_unseen=keep_unseen)
    identities, categorical = schema.identify(table, cells)
    if offset is not None:
        identities = np.c_[identities, offset]
        categorical = np.pad(categorical, (0, offset.shape[1]))
    return cells, distinct_rows(
        identities, target.y, target.weights, categorical, target.groups, target.times
    )


def learn_scores(
    fit: CrossFit,
    schema: Schema,
    table: Columns,
    cells: Array,
    shown: dict[int, Array],
    rising: Array | tuple[()] = (),
) -> list[Learned]:
    """Return the scores of what a schema left `unread`, but for its `rising` columns.

    `shown` tells, for some categories, whether each view shows each level.
    """
    if schema.unread == [WHOLE]:
        return sparse_scores(fit, table[WHOLE], rising)
    scores = []
    for j in schema.unread:
        texts, codes = table[j].factorized
        visible = np.ones((len(texts), len(fit.visible)), bool)
        if j in shown:  # A view that hides a level must not know it by its words.
            rows = fit.rows[~np.isnan(cells[fit.rows, j])]
            visible[codes[rows]] = shown[j].T[cells[rows, j].astype(int)]
        scores += text_scores(fit, j, table[j], visible)
    return scores


def with_scores(
    schema: Schema, table: Columns, cells: Array, sample: Sample, y: Any
) -> tuple[Schema, Array]:
    """Return the schema with scores of what it left `unread`, and the cells to train on.

    In these cells a row of the sample has the scores that were learned without its fold.
    """
    if not schema.unread:
        return schema, cells
    fit = CrossFit.of(sample, y[sample.rows])
    learned = learn_scores(fit, schema, table, cells, {})
    added = np.empty((len(cells), len(learned)))
    for k, (score, unseen) in enumerate(learned):
        added[:, k] = score.read(table[score.source])
        added[sample.rows, k] = unseen
    fields = [*schema.fields, *(score for score, _ in learned)]
    return replace(schema, fields=fields), np.column_stack([cells, added])
