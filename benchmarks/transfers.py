"""Every transfer function's accuracy: on wine and moons, and on the suite."""

import pandas as pd
from joblib import Parallel, delayed
from protocol import PEERS, geometric_means, load_tables, make_ours, table_parser
from sklearn.datasets import load_wine, make_moons
from sklearn.model_selection import StratifiedKFold, cross_val_score
from suite import measure

from sktransfer import BiradialRBFClassifier
from sktransfer.transfer import available_transfers


def easy_accuracies(name: str, seed: int) -> dict[str, float]:
    """Return the cross-validated accuracy of the units alone, with no linear term."""
    model = BiradialRBFClassifier(name, linear_term=False, random_state=seed)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    problems = {
        "wine": load_wine(return_X_y=True),
        "moons": make_moons(1000, noise=0.2, random_state=0),
    }
    return {
        problem: cross_val_score(model, X, y, cv=folds, n_jobs=-1).mean()
        for problem, (X, y) in problems.items()
    }


def main() -> None:
    parser = table_parser(__doc__)
    parser.add_argument("--peers", help="what suite.py saved; without it, no suite")
    parser.add_argument("--transfers", nargs="+", default=available_transfers())
    parser.add_argument("--n-networks", type=int, help="fewer than usual save time")
    arguments = parser.parse_args()
    tables = load_tables(arguments.data, arguments.tables)
    tables.sort(key=lambda table: -table.X.size)  # The longest jobs start first.
    for name in arguments.transfers:
        results = easy_accuracies(name, arguments.seed)
        if arguments.peers:
            saved = pd.read_csv(arguments.peers, index_col=["task", "table", "model"])
            best = saved["error"].unstack()[list(PEERS)].min(axis=1)
            options = {"transfer": name, "n_networks": arguments.n_networks or "auto"}
            measured = Parallel(n_jobs=-1, batch_size=1)(
                delayed(measure)(
                    make_ours("BiradialRBF", t.task, arguments.seed).set_params(
                        **options
                    ),
                    t,
                )
                for t in tables
            )
            frame = pd.DataFrame(
                measured, best.loc[[(t.task, t.name) for t in tables]].index
            )
            results |= geometric_means(frame["error"] / best[frame.index]).to_dict()
        print(f"{name:24}", *(f"{k} {v:.3f}" for k, v in results.items()), flush=True)


if __name__ == "__main__":
    main()
