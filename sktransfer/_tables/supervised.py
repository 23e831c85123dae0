"""The encoder of the networks, which adds features that are learned from the target."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._runtime.storage import Record
from .._runtime.typing import Array
from .columns import WHOLE, Columns
from .cross_fitting import SERVED, CrossFit, standardised_outcomes
from .encoder import Encoder, encode_rows
from .fields import Number
from .jagged import value_lookups
from .kinds import FEW_LEVELS
from .level_means import combination_lookups, level_lookups
from .lookups import Lookup
from .sample import Sample, hash_rows
from .schema import MAX_SPARSE_COLUMNS, Schema, is_wide_sparse
from .scores import Score, sparse_scores, text_scores


@dataclass
class Observations:
    """A table with its cells and target, and the rows that are to be encoded.

    `identities` are the cells that `Schema.identify` gives.
    """

    table: Columns
    cells: Array
    identities: Array
    y: Array
    sample: Sample

    def fingerprints(self) -> Array:
        """Return a hash of each observation, by which it is recognised if it comes again."""
        targets = self.y.reshape(len(self.y), -1)
        mixed = hash_rows(self.identities) + 3 * hash_rows(targets)
        return mixed[self.sample.rows].astype(np.uint32)


@dataclass
class MeansEncoder(Record, tag="means_encoder"):
    """An `Encoder` of the cells and of further columns, which are looked up by them.

    Attributes
    ----------
    inner : Encoder
    lookups : list of Lookup
    shown : list of Lookup
        For each category of many levels, the chance that a training row sees its level.
    fingerprints, folds : ndarray of shape (n_observations,)
        Each observation's hash, sorted, and its fold. When a model goes on learning, a
        row that it had before keeps its view, and so does not see its own target.
    """

    inner: Encoder
    lookups: list[Lookup]
    shown: list[Lookup]
    fingerprints: Array
    folds: Array

    @property
    def columns(self) -> Array:
        """Each feature's column of the table."""
        return self.inner.columns

    @property
    def stand_ins(self) -> Array:
        """As for `Encoder`."""
        return self.inner.stand_ins

    def select(self, kept: Array) -> "MeansEncoder":
        """Return the encoder of some of the features."""
        return replace(self, inner=self.inner.select(kept))

    def transform(self, cells: Array) -> Array:
        """Return the float64 features of a block of new rows."""
        added = [lookup(cells) for lookup in self.lookups]
        return self.inner.transform(np.column_stack([cells, *added]))

    def encode_again(self, schema: Schema, seen: Observations) -> Array:
        """Return the features for further training, on rows that may have come before."""
        prints, views = seen.fingerprints(), np.full(len(seen.sample.rows), SERVED)
        places = self.fingerprints.searchsorted(prints)
        again = np.flatnonzero(places < len(self.fingerprints))
        again = again[self.fingerprints[places[again]] == prints[again]]
        views[again] = self.folds[places[again]]
        widened = _in_views(schema, seen, views, self.lookups, self.shown)
        return encode_rows(self.inner, widened, np.arange(len(views)))


def _in_views(
    schema: Schema,
    seen: Observations,
    views: Array,
    lookups: list[Lookup],
    shown: list[Lookup],
) -> Array:
    """Return the observations' cells and looked-up columns, each row in its view."""
    rows, width = seen.sample.rows, len(schema.fields)
    cells = np.empty((len(rows), width + len(lookups)))
    cells[:, :width] = seen.cells[rows]
    for j, field in enumerate(schema.fields):
        if isinstance(field, Score):
            cells[:, j] = field.read_views(seen.table[field.source], rows, views)
    rng = np.random.default_rng(0)
    for chance in shown:
        hidden = rng.random(len(rows)) >= chance(cells, views)
        cells[hidden, chance.inputs[0]] = np.nan
    for j, lookup in enumerate(lookups, width):
        cells[:, j] = lookup(cells, views)
    return cells


def telling_columns(table: Columns, y: Array, weights: Array) -> Array | None:
    """Return the columns of a wide sparse matrix that get a feature of their own.

    Half are the fullest, and half go with the target most, by whether they are filled.
    """
    if not is_wide_sparse(table.table):
        return None
    filled, shares = (table.table != 0).astype(float), weights / weights.sum()
    sizes, outcomes = shares @ filled, standardised_outcomes(y, weights)
    merits = np.square((outcomes * shares) @ filled).sum(axis=0)
    merits /= np.maximum(sizes * (1 - sizes), 1e-12)
    # A rare column would be chosen for its few rows' own targets.
    merits *= sizes > 0.002
    ranked = np.column_stack(
        [np.argsort(-v.round(10), kind="stable") for v in (sizes, merits)]
    )
    chosen = dict.fromkeys(ranked[:MAX_SPARSE_COLUMNS].ravel().tolist())
    return np.array(list(chosen)[:MAX_SPARSE_COLUMNS])


def fit_and_encode(
    schema: Schema, seen: Observations, **options: Any
) -> tuple[Schema, Encoder | MeansEncoder, Array]:
    """Return the schema with its scores, an encoder, and the observations' features.

    `seen.cells` gains the scores too. The options are those of `Encoder.fit`.
    """
    sample, table = seen.sample, seen.table
    fit, own = CrossFit.of(sample, seen.y[sample.rows]), seen.cells[sample.rows]
    lookups = value_lookups(fit, schema, own) + combination_lookups(fit, schema, own)
    shown = []
    for j, levels in enumerate(schema.levels):
        if levels and len(levels) > FEW_LEVELS:
            found, chance = level_lookups(fit, own, j, len(levels))
            lookups += found
            shown += [chance] * bool(found)
    del own
    scores = [
        score
        for j in schema.unread
        for score in (sparse_scores if j == WHOLE else text_scores)(
            fit, j, table[j], sample.rows
        )
    ]
    if not lookups and not scores:
        encoder = Encoder.fit(schema, seen.cells, sample, **options)
        return schema, encoder, encode_rows(encoder, seen.cells, sample.rows)
    if scores:
        schema = replace(schema, fields=[*schema.fields, *scores])
        added = (score.read(table[score.source]) for score in scores)
        seen.cells = np.column_stack([seen.cells, *added])
    widened = _in_views(schema, seen, fit.folds, lookups, shown)
    looked_up = [Number(schema.sources[lookup.inputs[0]]) for lookup in lookups]
    in_order = replace(sample, rows=np.arange(len(widened)))
    inner = Encoder.fit(
        replace(schema, fields=[*schema.fields, *looked_up]),
        widened,
        in_order,
        **options,
    )
    prints, first = np.unique(seen.fingerprints(), return_index=True)
    means = MeansEncoder(
        inner, lookups, shown, prints, fit.folds[first].astype(np.int8)
    )
    return schema, means, encode_rows(inner, widened, in_order.rows)
