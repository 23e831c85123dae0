"""What each part of the default is worth: the errors with one part switched off at a time.

The figures are the geometric mean of the error over the whole model's on some field
tables and on the monthly panels, and the rise in the mean regret on known laws.
"""

import argparse
import contextlib
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from field import load_field, make_ours
from laws import draw_law, peer_losses, regret
from panels import load_panels
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from sktransfer import BiradialRBFRegressor
from sktransfer._models.linear.fitting import fit_linear
from sktransfer._models.rbf.families import Blend

_TABLES = (
    "employee_salaries open_payments bike_dated pol hill_valley hpc saratoga "
    "txhousing visibility"
)
_CANDIDATES = Blend.candidates


def _returning(where: str, value: Any) -> Any:
    return patch(f"sktransfer.{where}", return_value=value)


def _without_kind(name: str) -> Any:
    def candidates(blend: Blend) -> list[Any]:
        # Oblique boxes are then always trained, so that there is a smooth network.
        found = [c for c in _CANDIDATES(blend) if c.name != name]
        return [
            c._replace(least_gain=0)
            if name == "ridges" and c.name == "oblique_boxes"
            else c
            for c in found
        ]

    return patch.object(Blend, "candidates", candidates)


PARTS = {
    "nothing": contextlib.nullcontext(),
    "the linear part": _returning(
        "_estimators.rbf._BiradialRBF._has_linear_part", False
    ),
    "its interactions": _returning(
        "_models.linear.fitting._Fit.try_interactions", None
    ),
    "its trends": _returning("_models.linear.fitting.end_factor", 0.0),
    "its log scale": patch(
        "sktransfer._estimators.batch.fit_sum_or_product", fit_linear
    ),
    "boosted boxes": _without_kind("sparse_boxes"),
    "ridges": _without_kind("ridges"),
    "oblique boxes": _without_kind("oblique_boxes"),
    "deep ridges": _without_kind("deep_ridges"),
    "means by level": patch(
        "sktransfer._tables.supervised.category_lookups", lambda *_: ([], {})
    ),
    "means by combination": _returning("_tables.supervised.combination_lookups", []),
}


def errors(tables: list[Any], panels: list[Any], laws: list[Any]) -> list[np.ndarray]:
    """Return the default's error on each table and panel, and its regret on each law."""
    on_tables, on_panels = [], []
    for table in tables:
        train, test = next(table.folds())
        model = make_ours(table, n_jobs=1, random_state=0)
        model.fit(table.X.iloc[train], table.y[train], table.weights_of(train))
        on_tables.append(
            table.error(test, table.predictions(model, table.X.iloc[test]))
        )
    for _, X, y, future, _ in panels:
        model = BiradialRBFRegressor(n_jobs=1, random_state=0)
        model.fit(X[~future], y[~future], times=X.date[~future])
        on_panels.append(abs(model.predict(X[future]) - y[future]).mean())
    on_laws = [regret(law, peers, n_jobs=1) for law, peers in laws]
    return list(map(np.array, (on_tables, on_panels, on_laws)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--tables", nargs="+", default=_TABLES.split())
    parser.add_argument("--laws", type=int, default=20)
    arguments = parser.parse_args()
    tables = list(load_field(arguments.data, arguments.tables))
    panels = [panel for panel in load_panels() if panel.name != "Birthdays"]
    laws = [(law, peer_losses(law)) for law in map(draw_law, range(arguments.laws))]
    found: dict[str, Any] = {}
    for name, switch in PARTS.items():
        with switch:
            found[name] = own = errors(tables, panels, laws)
        field, forecasts, regrets = found["nothing"]
        ratios = pd.Series(own[0] / field, arguments.tables)
        print(
            f"{name:22} field {gmean(ratios):.3f} ({ratios.idxmax()} {ratios.max():.2f}), "
            f"panels {gmean(own[1] / forecasts):.2f}, laws {np.mean(own[2] - regrets):+.4f}",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
