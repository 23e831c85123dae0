"""Error, size and fit time of rule sets, beside other readable models.

Size is counted in two ways. "tests" counts a condition, a tree's split or a RIPPER
literal once. "printed" is the conditions in all rules when the model is written as
rules, one per leaf for a tree, with tests of one feature in a rule merged.
"""

import itertools
import time
import warnings

import numpy as np
import pandas as pd
from protocol import Table, load_tables, make_encoder, table_parser
from scipy.stats import gmean
from sklearn.tree import DecisionTreeClassifier

from sktransfer import RuleClassifier

MAX_CONDITIONS = 12


def ours(X, y, X_test, seed, max_conditions=MAX_CONDITIONS):
    model = RuleClassifier(max_conditions=max_conditions, random_state=seed).fit(X, y)
    return model.predict(X_test), model.rules_.n_conditions, model.rules_.n_conditions


def ours_auto(X, y, X_test, seed):
    return ours(X, y, X_test, seed, "auto")


def tree_size(node, children, feature, path=frozenset()):
    """Return the splits below a node, and the merged conditions of the leaves there."""
    if not children(node):
        return np.array([0, len(path)])
    sizes = [
        tree_size(c, children, feature, path | {feature(node)}) for c in children(node)
    ]
    return np.sum(sizes, axis=0) + np.array([1, 0])


def cart(X, y, X_test, seed):
    encoder = make_encoder().fit(X)
    model = DecisionTreeClassifier(max_leaf_nodes=8, random_state=seed)
    tree = model.fit(encoder.transform(X), y).tree_

    def children(node):
        return [
            c for c in (tree.children_left[node], tree.children_right[node]) if c >= 0
        ]

    size = tree_size(0, children, lambda node: tree.feature[node])
    return model.predict(encoder.transform(X_test)), *size


def figs(X, y, X_test, seed):
    from imodels import FIGSClassifier

    encoder, (classes, codes) = make_encoder().fit(X), np.unique(y, return_inverse=True)
    model = FIGSClassifier(max_rules=MAX_CONDITIONS, random_state=seed)
    model.fit(encoder.transform(X), codes)
    size = sum(
        tree_size(
            root, lambda n: [c for c in (n.left, n.right) if c], lambda n: n.feature
        )
        for root in model.trees_
    )
    return classes[
        np.ravel(model.predict(encoder.transform(X_test))).astype(int)
    ], *size


def ripper(X, y, X_test, seed):
    from wittgenstein import RIPPER

    rare, common = pd.Series(y).value_counts(ascending=True).index
    medians = X.median(numeric_only=True)
    X, X_test = (
        part.fillna(medians).astype(
            dict.fromkeys(X.columns.difference(medians.index), object)
        )
        for part in (X, X_test)
    )
    model = RIPPER(random_state=seed)
    model.fit(X.reset_index(drop=True), (y == rare).astype(int), pos_class=1)
    rules = [rule.conds for rule in model.ruleset_.rules]
    printed = sum(len({condition.feature for condition in rule}) for rule in rules)
    predicted = np.where(model.predict(X_test.reset_index(drop=True)), rare, common)
    return predicted, sum(map(len, rules)), printed


def measure(method, table: Table, seed: int) -> pd.Series:
    results = []
    for train, test in table.folds():
        start = time.perf_counter()
        predicted, *size = method(
            table.X.iloc[train], table.y[train], table.X.iloc[test], seed
        )
        results.append(
            (table.error(test, predicted), *size, time.perf_counter() - start)
        )
    return pd.DataFrame(
        results, columns=["error", "tests", "printed", "seconds"]
    ).mean()


def known_rules(folder, seed: int) -> None:
    """Print the rules for problems whose answers are known, scored on their own rows."""
    mushroom, iris = load_tables(folder, ["mushroom", "iris"])
    sizes = {"a1": 3, "a2": 3, "a3": 2, "a4": 3, "a5": 4, "a6": 2}
    grid = itertools.product(*(range(1, size + 1) for size in sizes.values()))
    monk = pd.DataFrame(grid, columns=list(sizes)).astype(str)
    for name, X, y, limit in [
        ("mushroom", mushroom.X, mushroom.y, "auto"),
        ("iris", iris.X, iris.y, 3),
        ("MONK 1", monk, (monk.a1 == monk.a2) | (monk.a5 == "1"), "auto"),
    ]:
        model = RuleClassifier(max_conditions=limit, random_state=seed).fit(X, y)
        print(
            f"\n{name}, max_conditions={limit}: {model.score(X, y):.2%}\n{model.rules_}"
        )


def main() -> None:
    methods = {m.__name__: m for m in (ours, ours_auto, cart, figs, ripper)}
    parser = table_parser(__doc__)
    parser.add_argument("--methods", nargs="+", choices=methods, default=list(methods))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # The peers raise many.
    known_rules(arguments.data, arguments.seed)  # This also compiles.
    results = {
        (table.name, name): measure(methods[name], table, arguments.seed)
        for table in load_tables(arguments.data, arguments.tables)
        for name in arguments.methods
        if table.task == "classification"
        and (name != "ripper" or len(set(table.y)) == 2)
    }
    frame = pd.DataFrame(results).T
    for name in frame:
        print(f"\n{name}\n{frame[name].unstack().round(4).to_string()}")
    errors = frame["error"].unstack()
    print("\nOur error over each one's, and mean sizes")
    ratios = errors.rdiv(errors["ours"], axis=0).apply(lambda r: gmean(r.dropna()))
    sizes = frame[["tests", "printed"]].groupby(level=1).mean()
    print(sizes.assign(ratio=ratios).round(3).to_string())


if __name__ == "__main__":
    main()
