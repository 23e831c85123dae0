"""Error when cells are blanked at prediction time only.

One fitted model predicts the blanked rows as they are, and again after each blank is
filled with the training median, or for a category the commonest level.
"""

import pandas as pd
from protocol import geometric_means, load_tables, make_ours, table_parser
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)


def main() -> None:
    parser = table_parser(__doc__)
    parser.add_argument("--model", default="BiradialRBF", help="such as FSM")
    parser.add_argument("--share", type=float, default=0.2, help="of the cells")
    arguments = parser.parse_args()
    results = []
    for table in load_tables(arguments.data, arguments.tables):
        ours = make_ours(arguments.model, table.task, arguments.seed)
        if ours is None:
            continue
        boosting = {
            "classification": HistGradientBoostingClassifier,
            "regression": HistGradientBoostingRegressor,
        }[table.task](random_state=arguments.seed)
        text = table.X.select_dtypes(exclude="number").columns
        table.X[text] = table.X[text].astype("category")
        for train, test in table.folds():
            X, y = table.X.iloc[train], table.y[train]
            blanked = table.blanked(test, arguments.share, arguments.seed)
            fills = {c: X[c].mode()[0] if c in text else X[c].median() for c in X}
            predictions = {
                "ours": ours.fit(X, y).predict(blanked),
                "imputed": ours.predict(blanked.fillna(fills)),
                "HistGradientBoosting": boosting.fit(X, y).predict(blanked),
            }
            errors = {name: table.error(test, p) for name, p in predictions.items()}
            results.append({"task": table.task, "table": table.name, **errors})
    errors = pd.DataFrame(results).groupby(["task", "table"]).mean()
    print(errors.round(4).to_string())
    print("\nOur error over each one's")
    print(geometric_means(errors.rdiv(errors["ours"], axis=0)).round(3).to_string())


if __name__ == "__main__":
    main()
