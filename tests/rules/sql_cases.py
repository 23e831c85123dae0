"""A table with every kind of column and cell, and conditions on it."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from sktransfer._tables.dates import WEEKDAYS, Calendar
from sktransfer.rules import HasWord, Interval, Levels, Period, RuleSet
from sktransfer.rules._format import Content, Tally

NUMBER, TEXT = 'it\'s "x" `y`', "größe; DROP TABLE t --"
LEVELS = ["a", "O'Brien", "<b>", "1st, 2nd", "back\\slash", "Ünï", "ISTANBUL"]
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
    TEXT: (
        "TEXT",
        [
            *LEVELS,
            " a ",
            "",
            "A",
            "o'brien",
            "unseen",
            "ISTANBUL",
            "istanbul",
            "ÜNÏ",
            "1st,2nd",
        ],
    ),
    "gene": ("gene", ["AA", "Aa", "aa"]),
    "amount": ("TEXT", ["1.5", " 20 ", "-3e2", "nan", "NaN", ""]),
    "code": ("TEXT", ["250", "V45", "40x", "7.5", ""]),
    "when": ("TIMESTAMP", MOMENTS),
    "iso": (
        "TEXT",
        [*(f"{m.isoformat()}.75" for m in MOMENTS), "2024-01-01", "", "NaT"],
    ),
    "digits": ("BIGINT", [int(f"{m:%Y%m%d}") for m in MOMENTS]),
    "clock": ("TEXT", ["20:36:00", "07:30:00", "07:29:59", ""]),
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
            ("digits", Calendar("ymd", "%Y%m%d")),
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
    Period("clock", "duration", "07:30", "21:00", calendar=Calendar(format="mixed")),
]
RICH_CONDITIONS = [
    Period("zoned", "time", "07:30", "15:00", calendar=Calendar(zone="Asia/Tokyo")),
    Period("wait", "duration", "01:30", "48:00"),
    Period("zoned", "time", "07:30", "15:00", calendar=Calendar(zone="-03:30")),
]

# Words in several scripts, of which some are parts of others.
_WORDS = "late later don't été strasse мир миром मिला मिल ดี ดีมาก جيد جيدا 好 很好 👍 7".split()  # noqa: SIM905
_SPELLINGS = [*_WORDS, "LATE", "don\u2019t", "E\u0301TÉ", "Straße", "МИР", "मि\u200dला"]
_GAPS = [" ", ", ", "।", "،", "'", "' ", "_", "-", "", "\n"]
_NAMES = ["New York", "newyork", "Zürich", "ZÜRICH", "Zurich", "ISPARTA", "a'b", "x%"]
_NUMBERS = st.floats(-1e9, 1e9).map(lambda v: float(f"{v:.12g}") * (abs(v) > 1e-9))
_DATES = st.datetimes(datetime(1950, 1, 1), datetime(2050, 1, 1))
_PARTS = st.one_of(
    _DATES.map(lambda m: ("date", f"{m:%Y-%m-%d %H:%M:%S}", None)),
    _DATES.map(lambda m: ("time", None, f"{m:%H:%M:%S}")),
    _DATES.map(lambda m: ("weekday", WEEKDAYS[m.weekday()], None)),
    _DATES.map(lambda m: ("day", None, str(m.day))),
)
#: Random cells for some of the `COLUMNS`, and random conditions on those.
RANDOM_CELLS = {
    NUMBER: _NUMBERS,
    "amount": _NUMBERS.map(str),
    TEXT: st.sampled_from(_NAMES).flatmap(
        lambda s: st.sampled_from([s, f" {s} ", s.lower()])
    ),
    "note": st.lists(st.sampled_from(_SPELLINGS + _GAPS * 2), max_size=6).map(
        lambda parts: "".join([*parts, " ."])
    ),
    "when": _DATES,
    "iso": _DATES.map(datetime.isoformat),
    "american": _DATES.map(lambda m: f"{m.month}/{m.day}/{m:%Y %H:%M}"),
}
RANDOM_CONDITIONS = st.builds(
    replace,
    st.one_of(
        _NUMBERS.map(lambda v: Interval(NUMBER, v)),
        _NUMBERS.map(lambda v: Interval("amount", None, v, from_text=True)),
        st.sampled_from(_NAMES).map(lambda level: Levels(TEXT, (level,))),
        st.builds(HasWord, st.just("note"), st.sampled_from(_WORDS), st.booleans()),
        _PARTS.map(lambda part: Period("when", *part)),
        _PARTS.map(lambda part: Period("iso", *part, calendar=ISO)),
        _PARTS.map(lambda part: Period("american", *part, calendar=AMERICAN)),
    ),
    missing=st.booleans(),
)


def make_rows(columns):
    """Return each column's cells: all its values, a missing one, and random repeats."""
    rng = np.random.default_rng(0)
    return {
        name: [[*cells, None][k % (len(cells) + 1)] for k in rng.permutation(60)]
        for name, (_, cells) in columns.items()
    }


def as_frame(rows):
    types = {"id": "Int64", "digits": "Int64", "single": "float32"}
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
    taught = [1.0] * n_values * (is_list and has_classes)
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
        tallies=[
            Tally("0" * len(premises), 3, 3.0, 3.0, [1.0] * n_values, sums, taught)
        ],
        agreement=None,
        size_curve=[],
        unfit_for_sql=[],
    )
    return RuleSet(content)
