"""The encoder of the networks, which adds features that are learned from the target."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._runtime.storage import Record
from .._runtime.typing import Array
from .columns import WHOLE, Columns
from .cross_fitting import N_FOLDS, SERVED, CrossFit, standardised_outcomes
from .encoder import Encoder, encode_rows, take_rows
from .fields import Field, Ignored, Number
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
        For each category of many levels, whether each view shows each level.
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

    @property
    def rising(self) -> Array:
        """As for `Encoder`."""
        return self.inner.rising

    def is_combined(self, n_fields: int) -> Array:
        """Tell which features are looked up by several categories together."""
        found = [len(lookup.inputs) > 1 for lookup in self.lookups]
        return np.array([False] * n_fields + found)[self.inner.inputs]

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
    cells = take_rows(seen.cells, rows, len(lookups))
    for j, field in enumerate(schema.fields):
        if isinstance(field, Score):
            cells[:, j] = field.read_views(seen.table[field.source], rows, views)
    for shows in shown:
        cells[~shows(cells, views), shows.inputs[0]] = np.nan
    for j, lookup in enumerate(lookups, width):
        cells[:, j] = lookup(cells, views)
    return cells


def telling_columns(
    table: Columns, y: Array, weights: Array, rising: Array
) -> Array | None:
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
    return np.union1d(list(chosen)[:MAX_SPARSE_COLUMNS], rising)


def _learn_lookups(
    fit: CrossFit, schema: Schema, cells: Array
) -> tuple[list[Lookup], list[Lookup]]:
    """Return the `lookups` and `shown` of a `MeansEncoder`."""
    lookups = value_lookups(fit, schema, cells) + combination_lookups(
        fit, schema, cells
    )
    shown = []
    for j, levels in enumerate(schema.levels):
        if levels and len(levels) > FEW_LEVELS:
            found, shows = level_lookups(fit, cells, j, len(levels))
            lookups += found
            shown += [shows] * bool(found)
    return lookups, shown


def _learn_scores(
    fit: CrossFit,
    schema: Schema,
    seen: Observations,
    shown: list[Lookup],
    rising: Array,
) -> list[Score]:
    if schema.unread == [WHOLE]:
        return sparse_scores(fit, seen.table[WHOLE], rising)
    scores, by_column = [], {shows.inputs[0]: shows.table for shows in shown}
    for j in schema.unread:
        texts, codes = seen.table[j].factorized
        visible = np.ones((len(texts), N_FOLDS + 1), bool)
        if j in by_column:  # A view that hides a level must not know it by its words.
            rows = fit.rows[~np.isnan(seen.cells[fit.rows, j])]
            visible[codes[rows]] = by_column[j].T[seen.cells[rows, j].astype(int)]
        scores += text_scores(fit, j, seen.table[j], visible)
    return scores


def _recast(schema: Schema, columns: Array, make: Callable[[int], Field]) -> Schema:
    """Return a schema with other fields for some of the table's columns."""
    fields = [make(f.source) if f.source in columns else f for f in schema.fields]
    return replace(schema, fields=fields)


def fit_and_encode(
    schema: Schema, seen: Observations, rising: Array, **options: Any
) -> tuple[Schema, Encoder | MeansEncoder, Array]:
    """Return the schema with its scores, an encoder, and the observations' features.

    `seen.cells` gains the scores too. The other arguments are those of `Encoder.fit`.
    """
    sample, table = seen.sample, seen.table
    fit = CrossFit.of(sample, seen.y[sample.rows])
    free = _recast(schema, rising, partial(Ignored, reason="constrained"))
    lookups, shown = _learn_lookups(fit, free, seen.cells)
    scores = _learn_scores(fit, schema, seen, shown, rising)
    if scores:
        schema = replace(schema, fields=[*schema.fields, *scores])
        added = (score.read(table[score.source]) for score in scores)
        seen.cells = np.column_stack([seen.cells, *added])
    looked_up = [Number(schema.sources[lookup.inputs[0]]) for lookup in lookups]
    widened = _recast(
        replace(schema, fields=[*schema.fields, *looked_up]), rising, Number
    )
    cells = seen.cells
    if lookups or scores:
        cells = _in_views(schema, seen, fit.folds, lookups, shown)
        sample = replace(sample, rows=np.arange(len(cells)))
    inner = Encoder.fit(widened, cells, sample, rising=rising, **options)
    features = encode_rows(inner, cells, sample.rows)
    if not (lookups or scores):
        return schema, inner, features
    prints, first = np.unique(seen.fingerprints(), return_index=True)
    folds = fit.folds[first].astype(np.int8)
    return schema, MeansEncoder(inner, lookups, shown, prints, folds), features
