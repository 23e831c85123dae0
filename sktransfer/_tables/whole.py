"""Reading a wide sparse matrix whole, for the models that take one feature per field."""

from dataclasses import replace

import numpy as np

from .._runtime.typing import Array
from .columns import WHOLE
from .cross_fitting import CrossFit
from .schema import Schema
from .scores import sparse_scores
from .supervised import Observations


def with_sparse_scores(schema: Schema, seen: Observations) -> tuple[Schema, Array]:
    """Return the schema with a wide sparse matrix's scores, and the sample's cells.

    Those have each score as learned without the row's fold. `seen.cells` gains the scores.
    """
    rows, scores = seen.sample.rows, []
    cells = seen.cells[rows]
    if schema.unread == [WHOLE]:
        fit, matrix = CrossFit.of(seen.sample, seen.y[rows]), seen.table[WHOLE]
        scores = sparse_scores(fit, matrix, np.empty(0, int))
        seen.cells = np.column_stack([seen.cells, *(s.read(matrix) for s, _ in scores)])
    schema = replace(schema, fields=[*schema.fields, *(s for s, _ in scores)])
    cells = np.column_stack([cells, *(unseen for _, unseen in scores)])
    return schema, np.ascontiguousarray(cells, float)
