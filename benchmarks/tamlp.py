"""What each part of the TA-MLP adds, as RMSE over its plain outer MLP's.

The wide MLP has as many parameters as the default TA-MLP, and the same training.
"""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from protocol import Table, load_tables, table_parser
from scipy.stats import gmean

from sktransfer import TAMLPRegressor

VARIANTS = {
    "joint, unsupervised (default)": {},
    "outer MLP": {"n_inner_units": 0},
    "joint, supervised": {"relevance": "supervised"},
    "joint, no relevance": {"relevance": None},
    "staged, unsupervised": {"training": "staged"},
    "staged, supervised": {"training": "staged", "relevance": "supervised"},
    "staged, no relevance": {"training": "staged", "relevance": None},
    "staged, back-propagated": {
        "training": "staged",
        "hidden_targets": "backpropagation",
    },
}


def measure(
    table: Table, train: np.ndarray, test: np.ndarray, seed: int
) -> list[tuple]:
    def fit(**options) -> TAMLPRegressor:
        model = TAMLPRegressor(random_state=seed, **options)
        return model.fit(table.X.iloc[train], table.y[train])

    models = {name: fit(**options) for name, options in VARIANTS.items()}
    outer = models["outer MLP"]
    # Beside its N + 2 plain parameters, a unit has 4 per inner unit and 2N + 1.
    plain = outer.n_params_ // outer.n_units_
    adaptive = plain + 4 * TAMLPRegressor().n_inner_units + 2 * (plain - 2) + 1
    models["wide MLP"] = fit(
        n_inner_units=0, n_units=outer.n_units_ * adaptive // plain
    )
    return [
        (
            table.name,
            name,
            table.error(test, m.predict(table.X.iloc[test])),
            m.fell_back_,
        )
        for name, m in models.items()
    ]


def main() -> None:
    arguments = table_parser(__doc__).parse_args()
    results = Parallel(n_jobs=-1)(
        delayed(measure)(table, train, test, arguments.seed)
        for table in load_tables(arguments.data, arguments.tables)
        if table.task == "regression"
        for train, test in table.folds()
    )
    rows = [row for result in results for row in result]
    frame = pd.DataFrame(rows, columns=["table", "model", "error", "fell back"])
    errors = frame.pivot_table("error", "table", "model")
    summary = frame.groupby("model")[["fell back"]].mean()
    summary["RMSE"] = errors.div(errors["outer MLP"], axis=0).apply(gmean)
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main()
