"""A fitted network's units, in the units of the user's columns."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._runtime.typing import Array
from .._tables.encoder import IS_MISSING, LEVEL
from ..transfer import Biradial, SemiBiradial, Transfer, TwoSlopeBiradial

# The transfers whose parameters begin with a centre and then its log widths, by equation.
_CENTERED = {"12", "13", "14", "16", "17", "18", "20", "22", "24", "27", "28"}
# Past this share of its bound the encoder's squeeze is undone as a straight line.
_EXACT_SHARE = 0.8


def describe_units(
    transfer: Any, params: Array, n_features: int, to_columns: Callable[[Array], Array]
) -> dict[str, Array]:
    """Return the parameters of one transfer's units, each with a row per unit.

    `to_columns` takes points of shape (n_units, n_features) to the columns' own units.
    """
    n, found = n_features, {"params": params.astype(float)}
    centers, log_widths = params[:, :n], params[:, n : 2 * n]
    if isinstance(transfer, Biradial | SemiBiradial | TwoSlopeBiradial):
        # The edges are converted, so that the box is exact however a column was warped.
        widths = np.exp(log_widths)
        low, high = to_columns(centers - widths), to_columns(centers + widths)
        found["centers"], found["half_widths"] = (low + high) / 2, (high - low) / 2
        stretch = widths / np.maximum(found["half_widths"], 1e-300)
        found["slopes"] = np.exp(params[:, 2 * n : 3 * n]) * stretch
        if isinstance(transfer, TwoSlopeBiradial):
            found["upper_slopes"] = np.exp(params[:, 3 * n :]) * stretch
    elif getattr(transfer, "equation", "") in _CENTERED:
        widths = np.exp(log_widths)
        found["centers"] = to_columns(centers)
        low, high = to_columns(centers - widths), to_columns(centers + widths)
        found["widths"] = (high - low) / 2
    return found


def from_features(encoder: Any, points: Array) -> Array:
    """Undo an `Encoder`, also for points that no row can reach."""
    encoder = getattr(encoder, "inner", encoder)
    reach = _EXACT_SHARE * encoder.bound
    inside = points.clip(-reach, reach)
    stretch = (1 - (inside / encoder.bound) ** 2) ** -0.5
    return encoder.unscale(stretch * points)


def feature_names(encoder: Any, fields: Sequence[Any], names: list[str]) -> list[str]:
    """Return what each of an encoder's features measures."""
    encoder, found = getattr(encoder, "inner", encoder), []
    for j, k, kind, level in zip(
        encoder.columns, encoder.inputs, encoder.kinds, encoder.levels, strict=True
    ):
        reading = fields[k].describe() if k < len(fields) else "learned from the target"
        if kind == LEVEL and k < len(fields):
            found.append(f"{names[j]} = {fields[k].levels[int(level)]}")
        elif kind == IS_MISSING:
            found.append(f"{names[j]} is missing")
        else:
            found.append(names[j] + f" ({reading})" * (reading != "number"))
    return found


class UnitsMixin:
    """Gives an estimator `unit_parameters`. The two hooks suit one with a `Network`."""

    _network: Any
    _encoder: Any
    _schema: Any
    n_features_in_: int

    def _unit_groups(self) -> tuple[list[dict[str, Array]], Array]:
        """Return `describe_units` of each transfer, and the weights in the raw outputs."""
        network = self._network
        if not isinstance(getattr(network, "smooth", network).transfers[0], Transfer):
            raise ValueError(
                'The units of transfer="auto" are of several kinds. Fit a named transfer, '
                'such as "biradial", to read them.'
            )
        geometry, readout = network.split(network.params)
        restore = partial(from_features, self._encoder)
        groups = [
            describe_units(units, own, len(network.stand_ins), restore)
            for units, own in zip(network.transfers, geometry, strict=True)
        ]
        return groups, readout[: network.n_units] * network.gains[:, None]

    def _unit_features(self, names: list[str]) -> list[str]:
        return feature_names(self._encoder, self._schema.fields, names)

    def unit_parameters(self) -> dict[str, Array]:
        """Return the hidden units' parameters, as arrays with a row per unit.

        Returns
        -------
        dict of ndarray
            ``readout`` is what a unit at an output of 1 adds to each raw output: the log
            odds of the second of two classes, a logit, the prediction or its logarithm.
            ``params`` are as the transfer documents them, on standardised features.

            The others are in the columns' own units, with a column for each of
            `unit_feature_names`. Biradial units have ``centers``, ``half_widths`` and
            ``slopes``, and their edges lie at ``centers`` ± ``half_widths``. Radial and
            ellipsoidal units have ``centers`` and ``widths``. With `warp_inputs`, slopes
            and widths are means over a unit's extent. A layer of several transfers has
            the arrays that all of them share.
        """
        check_is_fitted(self)
        groups, readout = self._unit_groups()
        scale = getattr(self, "_target_scale", None)
        if scale is not None and not getattr(self, "_log_link", False):
            readout = readout * scale.scales
        shared = {
            name: np.vstack([group[name] for group in groups])
            for name, first in groups[0].items()
            if all(name in g and g[name].shape[1:] == first.shape[1:] for g in groups)
        }
        return shared | {"readout": readout}

    def unit_feature_names(self) -> list[str]:
        """Return what each column of `unit_parameters` measures.

        A numeric column is one feature, unless it is constant. A category has one for
        each level, which is 0 or 1, and a date one for each of its parts.

        Returns
        -------
        list of str
        """
        check_is_fitted(self)
        numbered = [f"x{j}" for j in range(self.n_features_in_)]
        names = getattr(self, "feature_names_in_", numbered)
        return self._unit_features([*names, "all columns"])
