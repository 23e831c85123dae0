"""SQL gives what `predict` gives. `.ci/postgres` runs these on a PostgreSQL server too."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sktransfer import BiradialRBFClassifier, RuleClassifier
from sktransfer._tables.dates import Calendar
from sktransfer.rules import Levels, Period, RuleSet

from . import sql_cases as cases

SOCKET = os.environ.get("SKTRANSFER_POSTGRES_SOCKET")


def literal(cell):
    """Return a cell as text, which each database converts to its column's type."""
    cell = (
        f"{cell.total_seconds():.0f} seconds" if isinstance(cell, timedelta) else cell
    )
    return "NULL" if cell is None else "'" + str(cell).replace("'", "''") + "'"


class Database:
    """Has the table of `sql_cases`, under the name t."""

    def __init__(self, dialect):
        self.dialect, is_rich = dialect, dialect != "sqlite"
        columns = cases.COLUMNS | (cases.RICH_COLUMNS if is_rich else {})
        self.conditions = cases.CONDITIONS + cases.RICH_CONDITIONS * is_rich
        rows = cases.make_rows(columns)
        self.X = cases.as_frame(rows)
        if not is_rich:
            self.connection = sqlite3.connect(":memory:")
            self.X.to_sql("t", self.connection, index_label="n")
            return
        self.connection = duckdb.connect(config={"threads": 1})
        names = ('"' + name.replace('"', '""') + '"' for name in columns)
        types = (
            f"{name} {kind}"
            for name, (kind, _) in zip(names, columns.values(), strict=True)
        )
        lines = (
            f"({n}, {', '.join(map(literal, row))})"
            for n, row in enumerate(zip(*rows.values(), strict=True))
        )
        self.run(
            "CREATE TYPE gene AS ENUM ('AA', 'Aa', 'aa');"
            f"CREATE TABLE t (n INTEGER, {', '.join(types)});"
            f"INSERT INTO t VALUES {', '.join(lines)};"
        )

    def run(self, script):
        if self.dialect != "postgresql":
            return [row[0] for row in self.connection.execute(script).fetchall()]
        command = [
            "psql",
            "-XAtq",
            "-v",
            "ON_ERROR_STOP=1",
            "-h",
            SOCKET,
            "-U",
            "postgres",
        ]
        done = subprocess.run(
            command, input=script, capture_output=True, encoding="utf-8"
        )
        assert not done.returncode, done.stderr
        return list(map(json.loads, done.stdout.splitlines()))

    def ask(self, rules, **options):
        expression = rules.to_sql(self.dialect, **options)
        if self.dialect == "postgresql":
            expression = f"to_json({expression})"
        return self.run(f"SELECT {expression} FROM t ORDER BY n")


@pytest.fixture(
    scope="module", params=["postgresql"] if SOCKET else ["sqlite", "duckdb"]
)
def database(request):
    found = Database(request.param)
    with closing(found.connection):
        yield found


@pytest.mark.parametrize("missing", [False, True])
def test_each_condition_passes_the_same_rows(database, missing):
    for condition in database.conditions:
        rules = cases.handmade([(replace(condition, missing=missing),)])
        expected = rules.apply(database.X).tolist()
        assert database.ask(rules, output="rule") == expected, str(rules[0])
        assert RuleSet.from_json(rules.to_json()) == rules


@settings(max_examples=8)
@given(
    st.lists(
        st.lists(st.sampled_from(cases.CONDITIONS), min_size=1, max_size=2).map(tuple),
        max_size=8,
    )
)
def test_labels_probabilities_and_values_agree(database, premises):
    for form in ("list", "sum"):
        for n_classes in (2, 3):
            rules = cases.handmade(premises, form, n_values=n_classes)
            assert database.ask(rules) == rules.predict(database.X).tolist()
            found = database.ask(rules, output="probability", of="class '1'")
            assert_allclose(found, rules.predict_proba(database.X)[:, 1], atol=1e-12)
        for loss in ("squared_error", "poisson"):
            rules = cases.handmade(premises, form, loss)
            assert_allclose(
                database.ask(rules, of=1), rules.predict(database.X)[:, 1], atol=1e-12
            )


@pytest.mark.parametrize("name", ["single", "id", "flag", "gene", "when", "american"])
def test_extracted_rules_with_dates_for_labels_agree(database, name):
    X = database.X[[name]].astype({name: "category"} if name == "id" else {})
    is_low = (
        X[name]
        .rank(method="dense")
        .le(X[name].nunique() / 2)
        .to_numpy(bool, na_value=False)
    )
    y = np.where(is_low, np.datetime64("2024-01-31"), np.datetime64("2025-06-01"))
    rules = (
        RuleClassifier(BiradialRBFClassifier(effort="quick"), random_state=0)
        .fit(X, y)
        .rules_
    )
    assert len(rules)
    assert database.ask(rules) == rules.predict(X).astype(str).tolist()
    assert RuleSet.from_json(rules.to_json()).predict(X).dtype == y.dtype


def test_mysql_gets_its_own_quotes_and_exact_comparisons():
    rules = cases.handmade([(Levels("a`b", ("x\\y",), lookalikes=("X\\y",)),)])
    test = "CAST(TRIM(CONVERT(`a``b` USING utf8mb4)) AS BINARY) IN (_utf8mb4 X'785c79')"
    assert test in rules.to_sql("mysql")


def test_what_sql_cannot_say_is_refused():
    named = Period("when", "month", "May", calendar=Calendar("", "%d %B %Y"))
    for match, rules, options in [
        ("to_datetime", cases.handmade([(named,)]), {}),
        ("SQLite", cases.handmade([(cases.RICH_CONDITIONS[1],)]), {}),
        ("NUL", cases.handmade([(Levels("gene", ("\0",)),)]), {}),
        ("dialect", cases.handmade([]), {"dialect": "oracle"}),
        ("output", cases.handmade([], "sum"), {"output": "rule"}),
        ("of must", cases.handmade([], n_values=3), {"output": "probability"}),
        ("needs output", cases.handmade([]), {"of": "class '1'"}),
    ]:
        with pytest.raises(ValueError, match=match):
            rules.to_sql(**options)
