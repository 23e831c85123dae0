"""Dates, times and durations in each type and spelling, against pandas's own parts."""

import datetime as dt
import locale

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sktransfer._tables.columns import as_objects, as_table
from sktransfer._tables.schema import Schema

MOMENTS = pd.Series(pd.date_range("2021-02-03 04:05", periods=150, freq="6191min"))
DAYS = MOMENTS.dt.normalize()


def read(column, later=None):
    """Return the cells of a column, or of a later one, by the name of their part."""
    tables = [
        as_table(c if np.ndim(c) == 2 else pd.DataFrame({"when": c}))
        for c in (column, column if later is None else later)
    ]
    schema = Schema.infer(tables[0])
    names = [getattr(field, "part", None) for field in schema.fields]
    return dict(zip(names, schema.read(tables[1]).T, strict=True))


def assert_parts(found, moments):
    expected = {
        "elapsed": (moments - pd.Timestamp(0)) / pd.Timedelta(days=1),
        "hour": moments.dt.hour + moments.dt.minute / 60,
        "weekday": moments.dt.day_of_week,
        "day": moments.dt.day,
        "month": moments.dt.month,
    }
    assert found.keys() >= {"elapsed", "weekday", "day", "month"}
    for part, values in found.items():
        assert_allclose(values, expected[part], rtol=1e-12)


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%d/%m/%Y", "%m-%d-%Y", "%d.%m.%y", "%m/%d/%y",
     "%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%Y.%m.%d", "%d%b%Y", "%Y年%m月%d日",
     " %d %b  %Y\t", "%G-W%V-%u"],
)  # fmt: skip
def test_days_in_any_spelling(spelling):
    found = read(DAYS.dt.strftime(spelling))
    assert_parts(found, DAYS)
    assert "hour" not in found


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%d %H:%M:%S+05:30", "%m/%d/%Y %I:%M %p",
     "%d.%m.%Y, %H:%M:%S", "%a, %d %b %Y %H:%M:%S -0800", "%Y-%m-%d %H:%M:%S UTC",
     "%d/%b/%Y:%H:%M:%S +0100", "%Y%m%d %H:%M", "%Y%m%d_%H%M%S", "%b %d, %Y, %I:%M\u202f%p",
     "%a %b %d %Y %H:%M:%S GMT+0100 (CET)", "%Y-%m-%d %H:%M:%S +0000 UTC",
     "%Y-%m-%dT%H:%M:%S+01:00[Europe/Paris]"],
)  # fmt: skip
def test_moments_in_any_spelling_are_on_their_own_clock(spelling):
    found = read(MOMENTS.dt.strftime(spelling))
    assert_parts(found, MOMENTS)
    assert "hour" in found


def test_every_type_of_date_with_a_missing_cell():
    moments = MOMENTS.mask(MOMENTS.index == 3)
    zoned = moments.dt.tz_localize("Asia/Kolkata")
    frame = zoned.to_frame("when")
    for same in [
        moments,
        moments.astype("M8[ns]").to_numpy()[:, None],
        moments.astype(object),
        moments.astype("timestamp[s][pyarrow]"),
        pd.Series(list(moments.to_numpy()), dtype=object),
        zoned,
        zoned.astype(object),
        moments.dt.tz_localize(dt.timezone(dt.timedelta(hours=-3))),
        pl.from_pandas(frame),
        pa.Table.from_pandas(frame),
    ]:
        assert_parts(read(same), moments)
    days = moments.dt.normalize()
    for same in [days.dt.date, pl.DataFrame({"when": days}).cast(pl.Date)]:
        assert_parts(read(same), days)


def test_later_dates_may_have_another_type_or_zone():
    assert_parts(read(DAYS.dt.strftime("%d/%m/%Y"), DAYS), DAYS)
    for spelling in ["%Y-%m-%d", "%d %b %Y"]:
        assert_parts(read(DAYS, DAYS.dt.strftime(spelling)), DAYS)
    assert_parts(read(DAYS, DAYS.dt.strftime("%Y%m%d").astype(int)), DAYS)
    zoned = MOMENTS.dt.tz_localize("Asia/Tokyo")
    utc = zoned.dt.tz_convert("UTC")
    for same in [utc, utc.astype(str), utc.dt.strftime("%d %b %Y %H:%M GMT")]:
        assert_parts(read(zoned, same), MOMENTS)


@pytest.mark.parametrize(("spelling", "month"), [("%d/%m/%Y", 2), ("%m/%d/%Y", 1)])
def test_the_order_of_day_and_month_is_kept(spelling, month):
    assert read(DAYS.dt.strftime(spelling), ["01/02/2024"])["month"] == month


@pytest.mark.parametrize(
    ("training", "later", "message"),
    [
        (["01/02/2024", "05/03/2024"], None, "'when'.*order of day.*to_datetime"),
        (DAYS.dt.strftime("%y/%m/%d"), None, "'when'.*order of day"),
        (DAYS, ["01/02/2024"], "'when'.*'01/02/2024'"),
        (DAYS.dt.strftime("%d/%m/%Y"), ["12/31/2024"], "'when'.*'12/31/2024'"),
        ([*DAYS.dt.strftime("%d/%m/%Y"), "12/31/2024"], None, "'when'.*'12/31/2024'"),
        ([*DAYS.astype(str), "2021-02-30"], None, "'when'.*'2021-02-30'"),
        (MOMENTS.dt.strftime("%Y_%m_%d-%Hh"), None, "'when'.*not understood"),
        (MOMENTS.dt.strftime("lun. %d févr. %Y, %Hh%M"), None, "not understood"),
        (MOMENTS.astype(str) + " America/New_York", None, "not understood"),
        (DAYS, [3.5], "'when' holds dates"),
    ],
)
def test_an_ambiguous_or_faulty_date_is_named(training, later, message):
    with pytest.raises(ValueError, match=message):
        read(training, later)


def test_short_years_are_read_only_where_their_century_is_plain():
    births = pd.Series(pd.date_range("1944-01-17", "2003-01-01", freq="97D"))
    written, is_late = births.dt.strftime("%d/%m/%y"), births.dt.year > 1970
    assert_parts(read(written[is_late], written), births)
    with pytest.raises(ValueError, match=r"'when'.*century"):
        read(written)


@pytest.mark.parametrize(
    ("freq", "count", "parts"),
    [
        ("min", 300, {"elapsed"}),
        ("h", 100, {"elapsed", "hour"}),
        ("D", 30, {"elapsed", "weekday"}),
        ("W", 30, {"elapsed", "day"}),
        ("MS", 30, {"elapsed", "month"}),
    ],
)
def test_a_date_has_the_parts_that_its_span_supports(freq, count, parts):
    assert read(pd.date_range("2022-03-01", periods=count, freq=freq)).keys() == parts


def test_durations_and_times_of_day_are_hours():
    spans = pd.Series(pd.to_timedelta([0, 90, -45, None, 3000], "min"))
    for same in [
        spans,
        spans.astype(object),
        spans.astype(str),
        pl.DataFrame({"a": spans}),
    ]:
        assert_array_equal(read(same)["duration"], [0, 1.5, -0.75, np.nan, 50])
    clocks = [dt.time(0, 15), dt.time(13, 30)]
    for same in [clocks, pl.DataFrame({"a": clocks}), ["12:15 am", "1:30 PM"]]:
        assert_array_equal(read(same)["duration"], [0.25, 13.5])


@pytest.mark.parametrize(
    "texts",
    [["1.2.10", "1.3.11"], ["1-5", "6-10"], ["May", "June"], ["2019.1", "2019.2"],
     ["12-34-56", "98-76-54"], ["North 12", "Mar 7"], ["big red bus", "2001-2002"]],
)  # fmt: skip
def test_versions_ranges_and_codes_are_no_dates(texts):
    assert read(texts).keys() == {None}


@given(
    st.lists(st.dates(dt.date(1000, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%d/%m/%Y", "%m.%d.%Y", "%b %d %Y", "%Y-%m-%d"]),
)
def test_any_day_survives_its_spelling(days, spelling):
    days = [*days, dt.date(2000, 1, 31)]
    found = read([day.strftime(spelling) for day in days])["elapsed"]
    assert_array_equal(found, [(day - dt.date(1970, 1, 1)).days for day in days])


@pytest.mark.parametrize("zone", ["-03:30", "Europe/Paris", "dateutil/America/Chicago"])
@pytest.mark.parametrize("form", ["typed", "objects", "text", "arrow"])
def test_an_instant_is_the_same_in_any_zone(zone, form):
    utc = MOMENTS.dt.tz_localize("UTC")
    local = utc.dt.tz_convert(zone)
    arrow = f"timestamp[s, tz={zone.removeprefix('dateutil/')}][pyarrow]"
    given = local.astype(
        {"objects": object, "text": str, "arrow": arrow}.get(form, local.dtype)
    )
    elsewhere = utc.dt.tz_convert("Asia/Kathmandu")
    for later in [None, utc, elsewhere.astype(object), elsewhere.astype(str)]:
        assert_parts(read(given, later), local.dt.tz_localize(None))


def test_a_few_rows_are_read_as_many_are():
    zoned = MOMENTS.dt.tz_localize("UTC").astype("timestamp[s, tz=Asia/Tokyo][pyarrow]")
    spans = pd.to_timedelta(np.arange(150), "min")
    X = pd.DataFrame({"a": zoned, "b": spans.as_unit("s"), "c": spans.as_unit("ms")})
    schema = Schema.infer(as_table(X))
    cells = schema.read(as_table(X))
    assert_allclose(cells[:, 1:3].T, [np.arange(150) / 60] * 2)
    assert_allclose(schema.read(as_table(X))[0, 3], 13 + 5 / 60)
    for rows in [slice(5, 6), slice(9)]:
        assert_allclose(schema.read(as_objects(X[rows])), cells[rows])


def test_integer_dates_offer_their_parts():
    integers = DAYS.dt.strftime("%Y%m%d").astype(int)
    found = read(integers)
    assert_array_equal(found.pop(None), integers)
    assert_parts(found, DAYS)
    assert read([*integers, 20210230]).keys() == {None}


@pytest.mark.parametrize("freq", ["W", "M", "Q"])
def test_a_period_is_its_first_day(freq):
    periods = pd.Series(pd.period_range("2020-01-01", periods=30, freq=freq))
    expected = (periods.dt.start_time - pd.Timestamp(0)).dt.days
    assert_array_equal(read(periods)["elapsed"], expected)


def test_english_names_are_read_under_any_locale():
    texts, before = DAYS.dt.strftime("%a %d %B %Y"), locale.setlocale(locale.LC_TIME)
    try:
        locale.setlocale(locale.LC_TIME, "de_DE.UTF-8")
    except locale.Error:
        pytest.skip("This machine has no German locale.")
    try:
        assert_parts(read(texts), DAYS)
    finally:
        locale.setlocale(locale.LC_TIME, before)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["%d.%m.%Y %H:%M"], None),
        (["%m/%d/%y %I:%M:%S %p"], None),
        (["%Y-%m-%d %I:%M:%S %p"], None),
        (["%Y-%m-%d %H:%M:%S"], "iso"),
        (["%Y-%m-%d %H:%M+01:00"], "mixed"),
        (["%d/%m/%Y", "%d-%m-%Y"], "mixed"),
    ],
)
def test_the_format_is_that_of_every_cell(written, expected):
    texts = pd.concat([MOMENTS.dt.strftime(one) for one in written]).to_frame("when")
    found = Schema.infer(as_table(texts)).fields[0].calendar.format
    assert found == (expected or written[0])


def test_a_lazy_frame_is_to_be_collected():
    with pytest.raises(TypeError, match="collect"):
        as_table(pl.LazyFrame({"a": [1]}))
