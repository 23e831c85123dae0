"""The record of a fit in batches, which predictions, reasons, plots and exports read."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._runtime.storage import Record
from .._runtime.typing import Array
from .imputation import Imputer
from .linear.model import Linear
from .ranges import Ranges


@dataclass
class Fitted(Record, tag="fitted"):
    """raw = linear(cells) + network(encoder(cells clipped to their ranges)).

    Attributes
    ----------
    encoder : Encoder, or FSM's
    ranges : Ranges
    network : a `Network`, a `Blended` or FSM's `Mixture`
    linear : Linear, optional
    imputer : Imputer, optional
        Fills a missing cell from the others, before either part reads it.
    for_new_levels : Linear, optional
        Added in a row that lacks a known level of one of the `categories`. It tells from
        the other columns what the level's own effect would have told.
    categories : ndarray
    """

    encoder: Any
    ranges: Ranges
    network: Any = None
    linear: Linear | None = None
    imputer: Imputer | None = None
    for_new_levels: Linear | None = None
    categories: Array = field(default_factory=lambda: np.empty(0, int))

    def filled(self, cells: Array) -> Array:
        """Return a block of rows as the two parts read it."""
        return self.imputer.fill(cells) if self.imputer else cells

    def features(self, cells: Array) -> Array:
        """Return what the hidden units see of a block of rows."""
        return self.encoder.transform(self.ranges.clip(self.filled(cells)))

    def raw(self, cells: Array, dtype: Any = float) -> Array:
        """Return a block's raw outputs. Single precision is three times as fast."""
        cells = self.filled(cells)
        features = self.encoder.transform(self.ranges.clip(cells))
        raw = self.network.predict(features.astype(dtype, copy=False))
        return self.plus_linear(raw, cells)

    def plus_linear(self, raw: Any, cells: Any) -> Any:
        """Add what the linear parts make of some filled cells."""
        if self.for_new_levels:
            is_new = (
                np.isnan(cells[:, self.categories])
                .astype(float)
                .max(axis=1, keepdims=True)
            )
            raw = raw + is_new * self.for_new_levels.predict(cells)
        return raw + self.linear.predict(cells) if self.linear else raw

    def graph(self, cells: Any, features: Any) -> Any:
        """State `raw` for `export`, given the filled cells, and the features with the rows last."""
        raw = self.network.graph(features)
        return self.plus_linear(raw, cells)

    def columns(self, sources: Array) -> Array:
        """Return the table's columns that it reads, given each field's."""
        fields = [lookup.inputs for lookup in getattr(self.encoder, "lookups", ())]
        fields += [part.fields for part in (self.linear, self.for_new_levels) if part]
        return np.unique(
            np.concatenate([self.encoder.columns, *(sources[f] for f in fields)])
        )

    def shifted(self, shift: Array) -> "Fitted":
        """Return the model with a constant added to its raw outputs."""
        return replace(self, network=self.network.rescaled(1.0, shift))
