"""What a rule set predicts, with all of its rules or with some."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from .._runtime.typing import Array
from .._training.losses import LOG_LINK_LOSSES
from ._format import Content
from ._tallies import Counts

#: Sums of short decimals are rounded to this many digits, so that equal ones are equal.
TIE_DIGITS = 6


def shorten(values: Array, scales: Array | float) -> Array:
    """Round each column to four digits of its scale, which gives numbers that print briefly."""
    digits = 3 - np.floor(np.log10(np.maximum(scales, 1e-300)) + 1e-9).astype(int)
    places = np.broadcast_to(digits, values.shape).ravel().tolist()
    rounded = list(map(round, values.ravel().tolist(), places))
    return np.reshape(rounded, values.shape) + 0.0


def shorten_list(values: Array) -> Array:
    """Round a list's predictions, by little against both their sizes and their spread."""
    spread = np.ptp(values, axis=0)
    spread = np.where(spread, spread, abs(values[0]) / 1e6)
    return shorten(values, abs(values).clip(spread / 100, spread))


def means_of(content: Content, hits: Array) -> Array:
    """Return each row's probabilities or predictions, given which rules hold for it."""
    values = np.array(content.values, float)
    if content.form == "list":
        return values[hits.argmax(axis=0)]
    raw = np.tile(values[-1], (hits.shape[1], 1))
    for holds, points in zip(hits[:-1], values, strict=False):
        raw += holds[:, None] * points
    if content.classes:
        return softmax(raw.round(TIE_DIGITS), axis=1)
    if content.loss in LOG_LINK_LOSSES:
        return np.exp(raw)
    return np.maximum(raw, np.where(content.never_negative, 0, -np.inf))


def keep_rules(content: Content, kept: Sequence[int]) -> Content:
    """Return some of the rules and the default, with their values brought up to date."""
    before, values, places = Counts.of(content), np.array(content.values), [*kept, -1]
    tallies = [
        tally._replace(hits=hits)
        for tally in content.tallies
        for hits in ["".join(tally.hits[k] for k in kept)]
        if content.form == "list" or ("1" in hits) == ("1" in tally.hits)
    ]
    premises = [content.premises[k] for k in kept]
    labels = content.labels and [content.labels[k] for k in places]
    fewer = replace(content, premises=premises, labels=labels, tallies=tallies)
    dropped = sorted(set(range(len(content.premises))) - set(kept))
    if content.form == "sum" and dropped:  # The default takes over their mean points.
        values[-1] += before.weights[dropped] @ values[dropped] / before.weights[-1]
        values[-1] = shorten(values[-1], abs(values[dropped]).max(axis=0) / 10)
    values = values[places]
    if content.form == "list" and content.loss not in ("absolute_error", "quantile"):
        # A rule whose rows have changed gets their mean. One more row, an average one,
        # keeps a probability or a rate off 0.
        after = Counts.of(fewer)
        extra = after.weights.sum() / np.nan_to_num(after.rows.sum(), nan=1e3)
        extra *= content.loss != "squared_error"
        changed = (after.weights != before.weights[places]) & (after.weights > 0)
        sums = (after.sums + extra * after.overall)[changed]
        if content.classes:
            sums *= content.class_weights
            values[changed] = sums / sums.sum(axis=1, keepdims=True)
        else:
            values[changed] = sums / (after.weights[changed, None] + extra)
            values = shorten_list(values)
    return replace(fewer, values=values.tolist(), agreement=None)
