"""What the export needs to know of any model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.typing import Array
from ._cells import Table
from ._graph import Tensor


@dataclass
class Source:
    """A model that is to be exported.

    Attributes
    ----------
    names : list of str
        The columns' names, or none for a model of an array.
    n_columns : int
    takes_text : dict
        For the position of each column that is an input, whether it is one of strings.
    classes : ndarray or None
    n_outputs : int
        The number of classes, or of a regressor's outputs.
    build : callable
        Adds the model to the graph of a `Table`. It returns the classes' indices and their
        probabilities, or else the predictions and any bounds.
    n_offsets : int
        The columns of the input ``offset``, which `build` then takes too. 0 is for none.
    is_multilabel : bool
    """

    names: list[str]
    n_columns: int
    takes_text: dict[int, bool]
    classes: Array | None
    n_outputs: int
    build: Callable[..., list[Tensor]]
    n_offsets: int = 0
    is_multilabel: bool = False

    def outputs(self, inputs: dict[int, Tensor], *offset: Tensor) -> dict[str, Any]:
        """Add the model to the graph of its inputs, and return its outputs by name."""
        found: list[Any] = self.build(Table(inputs, self.n_columns), *offset)
        if (faults := found[0].graph.faults) is not None:
            found = [
                np.where(faults > 0, np.nan, x) if x.dtype.kind == "f" else x
                for x in found
            ]
        if self.classes is None:
            return dict(zip(("prediction", "lower", "upper"), found, strict=False))
        labels = np.array(self.classes.tolist())
        dtypes = {"b": bool, "i": np.int64, "u": np.int64, "f": float}
        dtype = dtypes.get(labels.dtype.kind)
        labels = labels.astype(dtype) if dtype else labels.astype(str).astype(object)
        indices, probabilities = found
        return {
            "label": indices.graph.constant(labels)[indices],
            "probabilities": probabilities,
        }
