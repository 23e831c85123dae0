"""SQL gives what `predict` gives. `.ci/postgres` and `.ci/mysql` run these on servers."""

import json
import os
import re
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sktransfer import BiradialRBFClassifier, RuleClassifier
from sktransfer._tables.dates import Calendar
from sktransfer.rules import Interval, Levels, Period, RuleSet, extract_rules

from . import sql_cases as cases
from .teachers import Oracle

#: The private socket of the one server that a script of .ci has started, if any.
SOCKETS = {
    dialect: os.environ[name]
    for dialect, name in [
        ("postgresql", "SKTRANSFER_POSTGRES_SOCKET"),
        ("mysql", "SKTRANSFER_MYSQL_SOCKET"),
    ]
    if name in os.environ
}
# Text gets a collation that ignores case, or that has Turkish rules for it.
TYPES = {
    "sqlite": {"TEXT": "TEXT COLLATE NOCASE", "gene": "TEXT COLLATE NOCASE"},
    "duckdb": {"TEXT": "TEXT COLLATE NOCASE"},
    "postgresql": {"TEXT": 'TEXT COLLATE "tr-x-icu"'},
    "mysql": {
        "TEXT": "TEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_turkish_ci",
        "gene": "ENUM('AA', 'Aa', 'aa') CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
        "REAL": "FLOAT",
        "TIMESTAMP": "DATETIME(6)",
    },
}


class Database:
    """A connection, with the table of `sql_cases` under the name t."""

    def __init__(self, dialect):
        self.dialect, is_rich = dialect, dialect in ("duckdb", "postgresql")
        self.columns = cases.COLUMNS | (cases.RICH_COLUMNS if is_rich else {})
        self.conditions = cases.CONDITIONS + cases.RICH_CONDITIONS * is_rich
        self.connection = sqlite3.connect(":memory:")
        if dialect == "duckdb":
            self.connection.close()
            self.connection = duckdb.connect(config={"threads": 1})
        if is_rich:
            self.run("CREATE TYPE gene AS ENUM ('AA', 'Aa', 'aa')")
        self.X = self.create("t", self.columns, cases.make_rows(self.columns))

    def literal(self, cell):
        """Return a cell as text, which each database converts to its column's type."""
        if isinstance(cell, timedelta):
            cell = f"{cell.total_seconds():.0f} seconds"
        if cell is None or (cell != cell and self.dialect in ("sqlite", "mysql")):
            return "NULL"
        if isinstance(cell, bool):
            return str(cell)
        if self.dialect == "mysql":
            return f"_utf8mb4 X'{str(cell).encode().hex()}'"
        return "'" + str(cell).replace("'", "''") + "'"

    def create(self, table, columns, rows):
        """Make or replace a table, and return it as a frame."""
        mark = "`" if self.dialect == "mysql" else '"'
        types = (
            f"{mark}{name.replace(mark, 2 * mark)}{mark} {TYPES[self.dialect].get(kind, kind)}"
            for name, (kind, _) in columns.items()
        )
        lines = (
            f"({n}, {', '.join(map(self.literal, row))})"
            for n, row in enumerate(zip(*rows.values(), strict=True))
        )
        self.run(f"DROP TABLE IF EXISTS {table}")
        self.run(f"CREATE TABLE {table} (n INTEGER, {', '.join(types)})")
        self.run(f"INSERT INTO {table} VALUES {', '.join(lines)}")
        return cases.as_frame(rows)

    def run(self, query, encoding="utf8mb4"):
        if self.dialect not in SOCKETS:
            return [row[0] for row in self.connection.execute(query).fetchall()]
        socket = SOCKETS[self.dialect]
        command = {
            "postgresql": f"psql -XAtq -v ON_ERROR_STOP=1 -U postgres -h {socket}",
            "mysql": f"mariadb --no-defaults -NBr -u root -S {socket} "
            f"--default-character-set={encoding} rules",
        }[self.dialect]
        done = subprocess.run(
            command.split(), input=query, capture_output=True, encoding="utf-8"
        )
        assert not done.returncode, done.stderr
        return [json.loads(line)[0] for line in done.stdout.splitlines()]

    def ask(self, rules, table="t", encoding="utf8mb4", **options):
        expression = rules.to_sql(self.dialect, **options)
        array = {"postgresql": "json_build_array", "mysql": "JSON_ARRAY"}
        expression = f"{array.get(self.dialect, '')}({expression})"
        return self.run(f"SELECT {expression} FROM {table} ORDER BY n", encoding)


@pytest.fixture(scope="module", params=list(SOCKETS) or ["sqlite", "duckdb"])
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


@settings(max_examples=25)
@given(st.data())
def test_random_conditions_on_random_tables(database, data):
    rows = {
        name: data.draw(st.lists(cells | st.none(), min_size=12, max_size=12))
        for name, cells in cases.RANDOM_CELLS.items()
    }
    X = database.create("r", {name: cases.COLUMNS[name] for name in rows}, rows)
    tests = data.draw(st.lists(cases.RANDOM_CONDITIONS, min_size=6, max_size=6))
    # With points that are powers of 2, the total tells which conditions hold.
    rules = cases.handmade([(test,) for test in tests], "sum", "squared_error", 1)
    rules._content.values = [[2.0**k] for k in range(7)]
    assert database.ask(rules, "r") == rules.predict(X)[:, 0].tolist()


def test_a_level_is_found_over_a_latin1_connection(database):
    X = database.create("r", {"note": ("TEXT", [])}, {"note": ["Zürich", "Zurich"]})
    rules = cases.handmade([(Levels("note", ("Zürich",)),)])
    assert database.ask(rules, "r", "latin1", output="rule") == [0, 1]
    assert rules.apply(X).tolist() == [0, 1]


def test_a_column_that_the_table_lacks_is_an_error(database):
    database.create("r", {"other": ("BIGINT", [])}, {"other": [1]})
    with pytest.raises((sqlite3.Error, duckdb.Error, AssertionError), match="single"):
        database.ask(cases.handmade([(Interval("single", 0.0),)]), "r")


@pytest.mark.parametrize(
    "spelling",
    [
        "%d.%m.%Y %I:%M %p",
        "%Y-%m-%d %I:%M %p",
        "%A, %m/%d/%Y %H:%M",
        "%Y-%m-%dT%H:%M+05:30",
        "%d-%m-%Y %H:%M:%S",
        "%Y/%m/%d %H:%M",
        "%H:%M:%S",
        "%I:%M %p",
        "%d days %H:%M:%S",
    ],
)
def test_times_as_text_are_exact_or_refused(database, spelling):
    moments = pd.date_range("2022-03-01 00:20", periods=120, freq="437min")
    cells = {"note": moments.strftime(spelling).tolist()}
    X = database.create("r", {"note": ("TEXT", [])}, cells)
    y = moments.day > 20 if "days" in spelling else moments.hour >= 15
    rules = extract_rules(Oracle(X, y), X, y, 1)
    assert (rules.predict(X) == y).all()
    if re.search("%p|%A|days|[+]", spelling):
        with pytest.raises(ValueError, match=r"pandas\.to_datetime"):
            rules.to_sql(database.dialect)
    else:
        assert database.ask(rules, "r", output="rule") == rules.apply(X).tolist()


def test_text_that_sql_would_misread_is_refused():
    rng = np.random.default_rng(0)
    # The last one is in the wide letters of East Asian keyboards.
    words = rng.choice(["fine", "good", "late", "\uff4c\uff41\uff54\uff45"], 200)
    X = pd.DataFrame({"note": [f"parcel {k} was {w}" for k, w in enumerate(words)]})
    y = ~np.isin(words, ["fine", "good"])
    rules = extract_rules(Oracle(X, y), X, y, 1)
    assert (rules.predict(X) == y).all()
    with pytest.raises(ValueError, match="'note'"):
        RuleSet.from_json(rules.to_json()).to_sql()


def test_sql_gives_the_risk_of_the_rarer_class(database):
    rules = cases.handmade([(Interval("id", 7.0),)])
    rules._content.tallies[0].sums[:] = [1.0, 2.0]
    assert_allclose(
        database.ask(rules, output="risk"), rules.predict_proba(database.X)[:, 0]
    )


def test_what_sql_cannot_say_is_refused():
    named = Period("when", "month", "May", calendar=Calendar("", "%d %B %Y"))
    for match, rules, options in [
        ("to_datetime", cases.handmade([(named,)]), {}),
        ("duration", cases.handmade([(cases.RICH_CONDITIONS[1],)]), {}),
        ("zone", cases.handmade([(cases.RICH_CONDITIONS[0],)]), {"dialect": "mysql"}),
        ("NUL", cases.handmade([(Levels("gene", ("\0",)),)]), {}),
        ("dialect", cases.handmade([]), {"dialect": "oracle"}),
        ("output", cases.handmade([], "sum"), {"output": "rule"}),
        ("of must", cases.handmade([], n_values=3), {"output": "probability"}),
        ("needs output", cases.handmade([]), {"of": "class '1'"}),
    ]:
        with pytest.raises(ValueError, match=match):
            rules.to_sql(**options)
