"""Which texts, words and sparse columns go with the target."""

from dataclasses import dataclass

import numpy as np

from .._runtime.typing import Array
from .columns import Column
from .cross_fitting import MIN_DEVIATIONS
from .folds import MIN_OBSERVATIONS
from .observations import Observed
from .scores import Design, ridge
from .text import TermCounts, Vocabulary, learn_terms, whole_word

# A column is judged on this many of its distinct texts at most, in this many folds.
_MAX_TEXTS, _N_FOLDS = 10_000, 5
# The rows of one text share its own effect, so together they weigh under this many rows.
_MAX_WEIGHT = 4.0
# A sparse column in under this share of the rows would be chosen for their own targets.
_MIN_SHARE = 0.002


@dataclass
class Texts:
    """A column's distinct texts, each as one weighted observation of its mean target.

    Terms are judged by what they tell of other texts. So the characters of "s12", which
    only name a level, count for nothing.

    Attributes
    ----------
    vocabulary, counts, scales : what `learn_terms` returns
    weights : ndarray of shape (n_texts, 1)
    means : ndarray of shape (n_texts, n_outcomes)
        Centred.
    """

    vocabulary: Vocabulary
    counts: TermCounts
    scales: Array
    weights: Array
    means: Array

    @classmethod
    def of(cls, column: Column, observed: Observed) -> "Texts | None":
        """Return a column's texts, unless they are too few to pass either test below."""
        used = column.in_hash_order(sizes := observed.totals(column))
        if len(used) <= 2 * MIN_DEVIATIONS**2 or not len(observed.outcomes):
            return None
        sums = np.array([observed.totals(column, y)[used] for y in observed.outcomes])
        means, weights = sums / sizes[used], 1 / (1 / sizes[used] + 1 / _MAX_WEIGHT)
        # A random draw that favours unusual targets, so that it has the rare classes.
        chances = weights * (1 + np.square(means).max(axis=0))
        ranked = np.argsort(column.value_hashes[used] / chances.round(3))
        drawn = np.sort(ranked[:_MAX_TEXTS])
        means, weights = means.T[drawn], weights[drawn, None]
        means -= (weights * means).sum(axis=0) / weights.sum()
        return cls(*learn_terms(column, used[drawn], sizes), weights, means)

    def are_telling(self) -> bool:
        """Tell whether a ridge regression on the terms predicts texts that it has not seen."""
        n_texts, n_outcomes = self.means.shape
        design = Design(self.counts, self.counts.squares, self.scales)
        folds = np.arange(n_texts) % _N_FOLDS
        seen = self.weights * (folds[:, None] != np.arange(_N_FOLDS))
        limit = MIN_DEVIATIONS**2 + 2 * np.log(n_outcomes)
        for means in self.means.T:
            weights = ridge(design, seen * means[:, None], seen, 1.0, maxiter=6)
            scores = self.counts @ weights
            scores -= (seen * scores).sum(axis=0) / seen.sum(axis=0)
            weighted = self.weights[:, 0] * scores[np.arange(n_texts), folds]
            # Each pair of texts predicts each other, which doubles the variance by chance.
            variance = 2 * (weighted @ weighted) * np.mean(means**2)
            if weighted @ means > np.sqrt(limit * variance) + 1e-9:
                return True
        return False

    def telling_words(self, n_words: int) -> list[str]:
        """Return the words that go with the target, each for what the earlier ones leave."""
        named = list(map(whole_word, self.vocabulary.phrases.splitlines()))
        words = [word for word in named if word]
        has = self.counts.phrases[:, np.flatnonzero([bool(w) for w in named])].tocsc()
        weights, left, chosen = self.weights, self.means.copy(), list[str]()
        shares = has.T @ weights / weights.sum()

        def spread(values: Array) -> Array:
            """Return the sum over the texts of values times (has - share)^2."""
            return (1 - 2 * shares) * (has.T @ values) + shares**2 * values.sum(axis=0)

        # By chance the best of n squared deviations is about 2 log n.
        limit = max(2 * np.log(max(len(words), 1) * left.shape[1]), MIN_DEVIATIONS**2)
        for _ in range(min(n_words, len(words))):
            sums = has.T @ (weights * left)
            # The pooled variance alone would trust a few texts of a rare class too much.
            pooled = spread(weights**2) * np.mean(left**2, axis=0)
            variances = (pooled + spread((weights * left) ** 2)) / 2
            merits = (sums**2 / (variances + 1e-9)).max(axis=1).round(6)
            best = int(merits.argmax())
            if merits[best] <= limit:
                break
            chosen.append(words[best])
            centred = has[:, [best]].toarray() - shares[best]
            left -= centred * sums[best] / spread(weights)[best]
        return list(dict.fromkeys(chosen))


def telling_columns(observed: Observed, n_columns: int) -> Array:
    """Return some columns of a sparse matrix: the fullest, and those that go with the target."""
    filled = (observed.table.table[observed.rows] != 0).astype(float)
    counts = observed.counts @ filled
    shares = counts / observed.counts.sum()
    merits = np.square((observed.outcomes * observed.counts) @ filled).sum(axis=0)
    merits *= (shares > _MIN_SHARE) / np.maximum(counts * (1 - shares), 1e-9)
    ranked = np.column_stack(
        [np.argsort(-v.round(6), kind="stable")[:n_columns] for v in (counts, merits)]
    ).ravel()
    ranked = ranked[counts[ranked].round(6) >= MIN_OBSERVATIONS]
    return np.array(list(dict.fromkeys(ranked.tolist()))[:n_columns] or [0])
