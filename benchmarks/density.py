"""FSM as a detector of a class that it has never seen, and its probabilities."""

import argparse
import warnings

import numpy as np
import pandas as pd
from protocol import load_tables, make_encoder, make_peer, table_parser
from scipy.stats import gmean
from sklearn.ensemble import IsolationForest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline

from sktransfer import FSMClassifier

# Up to this many classes of a table, evenly spread, are left out in turn.
N_LEFT_OUT = 7


def log_losses(arguments: argparse.Namespace) -> None:
    ratios = {}
    for table in load_tables(arguments.data, arguments.tables):
        if table.task != "classification":
            continue
        models = (
            FSMClassifier(random_state=arguments.seed),
            make_peer("MLP", table.task, arguments.seed),
        )
        ours, peers = (
            sum(
                log_loss(
                    table.y[test],
                    model.fit(table.X.iloc[train], table.y[train]).predict_proba(
                        table.X.iloc[test]
                    ),
                )
                for train, test in table.folds()
            )
            for model in models
        )
        ratios[table.name] = ours / peers
    ratios["geometric mean"] = gmean(list(ratios.values()))
    print("Log loss over the MLP's", pd.Series(ratios).round(2).to_string(), sep="\n")


def novelty(arguments: argparse.Namespace) -> None:
    seed, results = arguments.seed, []
    for table in load_tables(
        arguments.data, arguments.tables or ["letter", "segment", "satimage"]
    ):
        (train, test), classes = next(table.folds()), np.unique(table.y)
        train = np.sort(np.random.default_rng(0).permutation(train)[: arguments.rows])
        peers = {
            "IsolationForest": IsolationForest(random_state=seed),
            "GaussianMixture": GaussianMixture(len(classes) - 1, random_state=seed),
            "LocalOutlierFactor": LocalOutlierFactor(novelty=True),
        }
        models = {
            name: make_pipeline(make_encoder(), peer) for name, peer in peers.items()
        }
        for unseen in classes[:: -(-len(classes) // N_LEFT_OUT)]:
            rows = train[table.y[train] != unseen]
            for name, model in {
                "FSM": FSMClassifier(random_state=seed),
                **models,
            }.items():
                model.fit(table.X.iloc[rows], table.y[rows])
                scores = model.score_samples(table.X.iloc[test])
                results.append(
                    (table.name, name, roc_auc_score(table.y[test] != unseen, scores))
                )
    frame = pd.DataFrame(results, columns=["table", "model", "AUC"])
    means = frame.pivot_table("AUC", "table", "model")
    shortfalls = 1 - means.mean()
    print(means.round(3), "\n\nShortfall from 1, over IsolationForest's")
    print((shortfalls / shortfalls["IsolationForest"]).round(2).to_string())


if __name__ == "__main__":
    parser = table_parser(__doc__)
    parser.add_argument("--log-loss", action="store_true", help="in place of novelty")
    parser.add_argument(
        "--rows", type=int, help="novelty: train every model on at most this many rows"
    )
    given = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    (log_losses if given.log_loss else novelty)(given)
