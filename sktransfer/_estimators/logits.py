"""What every classifier with logits shares."""

from typing import Any

from sklearn.base import ClassifierMixin

from .._runtime.typing import Array
from .._tables import targets
from .._training.losses import LogLoss
from .base import TableEstimator


class LogitsMixin(ClassifierMixin, TableEstimator):
    """Labels of any type, and predictions from the logits that `_raw_block` gives."""

    classes_: Array

    def _read_classes(self, y: Any, n_rows: int) -> Array:
        """Return each label's index, after finding the classes if there are none yet."""
        labels = targets.read_labels(y, n_rows)
        if not hasattr(self, "classes_"):
            self.classes_ = targets.find_classes(labels)
        return targets.encode_labels(labels, self.classes_)

    def _take_classes(self, classes: Any) -> None:
        """Set or check the classes of a call of `partial_fit`."""
        if isinstance(self.class_weight, str):
            raise ValueError(
                'partial_fit cannot use class_weight="balanced", which needs all of y. '
                "Pass a dict from sklearn.utils.compute_class_weight."
            )
        self.classes_ = targets.stream_classes(getattr(self, "classes_", None), classes)

    def decision_function(self, X: Any) -> Array:
        """Return the log odds of the second class, or with more classes their logits.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
        """
        raw = self._map_rows(X, self._raw_block)
        return raw[:, 0] if len(self.classes_) == 2 else raw

    def _proba_block(self, cells: Array) -> Array:
        return LogLoss(len(self.classes_)).predict(self._raw_block(cells))

    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability, in the order of `classes_`.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return self._map_rows(X, self._proba_block)

    def predict(self, X: Any) -> Array:
        """Return each row's most probable class.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        raw = self._map_rows(X, self._raw_block)
        is_binary = raw.shape[1] == 1
        return self.classes_.take(raw[:, 0] > 0 if is_binary else raw.argmax(axis=1))
