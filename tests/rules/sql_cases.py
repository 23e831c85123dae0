"""A table with every kind of column and cell, and conditions on it."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

from sktransfer._tables.dates import Calendar
from sktransfer.rules import HasWord, Interval, Levels, Period, RuleSet
from sktransfer.rules._format import Content, Tally

NUMBER, TEXT = 'it\'s "x" `y`', "größe; DROP TABLE t --"
LEVELS = ["a", "O'Brien", "<b>", "1st, 2nd", "back\\slash", "Ünï"]
BOUNDS = [-1e-7, 0.0, 0.1, 0.1 + 0.2, 1e22]
MOMENTS = [datetime(2023, 12, 29) + timedelta(hours=7.5 * k) for k in range(23)]
ISO, AMERICAN = Calendar(format="iso"), Calendar("mdy", "%m/%d/%Y %H:%M")

#: Each column's type in PostgreSQL, and its cells. None is NULL.
COLUMNS = {
    NUMBER: (
        "DOUBLE PRECISION",
        [*BOUNDS, *np.nextafter(BOUNDS, np.inf).tolist(), np.nan],
    ),
    "single": ("REAL", np.float32([0.1, 0.2, 0.7, np.nan]).tolist()),
    "id": ("BIGINT", [2**60, 2**60 + 1, 7]),
    "flag": ("BOOLEAN", [True, False]),
    TEXT: ("TEXT", [*LEVELS, " a ", "", "A", "o'brien", "unseen"]),
    "gene": ("gene", ["AA", "Aa", "aa"]),
    "amount": ("TEXT", ["1.5", " 20 ", "-3e2", "nan", "NaN", ""]),
    "code": ("TEXT", ["250", "V45", "40x", "7.5", ""]),
    "when": ("TIMESTAMP", MOMENTS),
    "iso": ("TEXT", [*(f"{m.isoformat()}+02:00" for m in MOMENTS), "2024-01-01", ""]),
    "american": ("TEXT", [f"{m.month}/{m.day}/{m:%Y %H:%M}" for m in MOMENTS]),
    "note": (
        "TEXT",
        ["Late fee", "too LATE.", "later", "élate", "Été chaud", "x_late", "你好", " "],
    ),
}
#: SQLite has no such types.
RICH_COLUMNS = {
    "zoned": ("TIMESTAMPTZ", [moment.replace(tzinfo=UTC) for moment in MOMENTS]),
    "wait": ("INTERVAL", [timedelta(minutes=m) for m in (0, 89, 90, 3000)]),
}

CONDITIONS = [
    *(Interval(NUMBER, bound) for bound in BOUNDS),
    Interval(NUMBER, 0.0, 0.1),
    Interval(NUMBER, 0.0, 0.0),
    Interval(NUMBER),
    Interval("single", None, 0.1),
    Interval("single", 0.15, 0.7),
    Interval("id", float(2**60)),
    Levels("id", (2**60 + 1,)),
    Levels("single", (float(np.float32(0.1)),)),
    Levels("flag", (True,)),
    *(Levels(TEXT, (level,)) for level in LEVELS),
    Levels("gene", ("AA",), lookalikes=("Aa", "aa")),
    Interval("amount", None, 2.0, from_text=True),
    Interval("amount", 2.0, from_text=True),
    Interval("code", None, 100.0, from_text=True, lenient=True),
    *(
        Period(name, *range_, calendar=calendar)
        for name, calendar in [
            ("when", Calendar()),
            ("iso", ISO),
            ("american", AMERICAN),
        ]
        for range_ in [
            ("date", "2024-01-01", "2024-01-03 07:30:00"),
            ("date", None, "2023-12-29 15:00:00"),
            ("time", "07:30", "15:00"),
            ("weekday", "Saturday", None),
            ("weekday", None, "Monday"),
            ("day", "2", "29"),
            ("month", "December", None),
        ]
    ),
    *(HasWord("note", word) for word in ("late", "été", "好", "")),
    HasWord("note", "late", present=False),
]
RICH_CONDITIONS = [
    Period("zoned", "time", "07:30", "15:00", calendar=Calendar(zone="Asia/Tokyo")),
    Period("wait", "duration", "01:30", "48:00"),
]


def make_rows(columns):
    """Return each column's cells: all its values, a missing one, and random repeats."""
    rng = np.random.default_rng(0)
    return {
        name: [[*cells, None][k % (len(cells) + 1)] for k in rng.permutation(60)]
        for name, (_, cells) in columns.items()
    }


def as_frame(rows):
    types = {"id": "Int64", "single": "float32"}
    return pd.DataFrame(
        {name: pd.Series(cells, dtype=types.get(name)) for name, cells in rows.items()}
    )


def handmade(premises, form="list", loss="log_loss", n_values=2):
    """Return a rule set with random values."""
    rng, has_classes = np.random.default_rng(len(premises)), loss == "log_loss"
    # With so few different points, totals are often equal.
    values = rng.integers(-3, 4, (len(premises) + 1, n_values)) / 10
    is_list = form == "list"
    sums = [] if has_classes else [1.0] * n_values
    content = Content(
        feature_names=[*COLUMNS, *RICH_COLUMNS],
        has_names=True,
        form=form,
        loss=loss,
        premises=premises,
        values=(abs(values) if is_list else values).tolist(),
        labels=values.argmax(axis=1).tolist() * (is_list and has_classes),
        classes=[f"class '{k}'" for k in range(n_values * has_classes)],
        class_dtype=None,
        class_weights=[1.0] * n_values * has_classes,
        never_negative=[True] * len(sums),
        is_vector=False,
        tallies=[Tally("0" * len(premises), 0, 0, 1, 1.0, sums)],
        row_weight=1.0,
        agreement=None,
        size_curve=[],
    )
    return RuleSet(content)
