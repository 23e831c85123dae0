"""Text in any script, codes, rare values, and batches that have lost their levels."""

import pickle
import unicodedata
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sktransfer._tables.columns import Columns, as_table
from sktransfer._tables.fields import Word
from sktransfer._tables.observations import Target
from sktransfer._tables.schema import Schema
from sktransfer._tables.text import tokenize
from sktransfer._tables.training import read_sample, with_scores


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def letters(rng, size, alphabet="abcdefghijklmnopqrstuvwxyz"):
    return "".join(rng.choice(list(alphabet), size))


def table(cells):
    return Columns(
        as_table(cells if np.ndim(cells) == 2 else pd.DataFrame({"c": cells}))
    )


def learned(cells, y, groups=None, **options):
    """Return the schema of a table, with its scores."""
    columns, target = table(cells), Target(y, np.ones(len(y)), groups)
    schema = Schema.infer(columns, max_levels=None, target=target, **options)
    return with_scores(schema, columns, *read_sample(schema, columns, target), y)[0]


def correlation(schema, cells, y):
    return abs(np.corrcoef(schema.read(table(cells))[:, -1], y)[0, 1])


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don\u2019t 'PAY' Straße", ["don't", "'", "pay", "'", "strasse"]),
        ("நல்ல பொருள்", ["நல்ல", "பொருள்"]),
        ("猫好ok", ["猫", "好", "ok"]),
        ("ok\u2764\ufe0fso\xadon", ["ok", "\u2764", "soon"]),
        ("\uff21\uff11_b\u200bc", ["a1", "_", "b", "c"]),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == [unicodedata.normalize("NFD", token) for token in tokens]


@given(
    st.text(st.characters(max_codepoint=0x33F)), st.sampled_from(["NFC", "NFD", "NFKC"])
)
def test_tokens_are_the_same_in_any_unicode_form(text, form):
    assert tokenize(unicodedata.normalize(form, text)) == tokenize(text)


@given(st.text("aB1_' .\t\x00"))
def test_a_last_accented_word_changes_no_token_before_it(text):
    assert tokenize(text + " é")[:-1] == tokenize(text)


CODES = {
    "plate": lambda r, v: f"{'MB'[v]}-{letters(r, 2).upper()} {r.integers(9999)}",
    "canadian": lambda r, v: "{}{}{} {}{}{}".format(
        "KV"[v], r.integers(9), letters(r, 1), r.integers(9), letters(r, 1), r.integers(9)
    ),
    "suffix": lambda r, v: f"{r.integers(10**5)}{'XQ'[v]}",
    "colour": lambda r, v: f"{r.integers(10**5)}-{['BLK', 'RED'][v]}",
    "invoice": lambda r, v: f"{['INV', 'CRN'][v]}/{r.integers(2015, 2024)}/{r.integers(99)}",
    "log": lambda r, v: f"2024-03-01 10:05:09.{r.integers(10**6)} {['OK', 'KO'][v]}",
    "file": lambda r, v: f"{['scan', 'photo'][v]}_{np.datetime64(int(r.integers(9999)), 'D')}",
    "phone": lambda r, v: f"+{44 + v} {r.integers(10**9)}",
    "email": lambda r, v: f"{letters(r, 8)}@{['mail', 'corp'][v]}.example",
    "inner": lambda r, v: f"{r.integers(10**5)}{'XQ'[v]}{r.integers(10**5)}",
    "check digit": lambda r, v: f"0{r.integers(10**8):08}{2 * r.integers(5) + v}",
    "dna": lambda r, v: letters(r, 9, "acg") + "tata" * v + letters(r, 9, "acg"),
    "thai": lambda r, v: letters(r, 9, "กขคงจ") + ["ไม่ดี", "ดีมาก"][v] + letters(r, 9, "กขค"),
    "korean": lambda r, v: f"{letters(r, 5, '가나다라')} {['나빠요', '좋아요'][v]}",
}  # fmt: skip


@pytest.mark.parametrize("kind", CODES)
def test_unique_strings_are_read_by_their_telling_part(kind, rng):
    y = rng.integers(2, size=900)
    texts = [CODES[kind](rng, v) for v in y]
    later = [unicodedata.normalize("NFD", text) for text in texts[700:]]
    assert correlation(learned(texts[:700], y[:700]), later, y[700:]) > 0.85


def test_the_order_of_two_words_counts(rng):
    y = rng.integers(2, size=600)
    fill = [" ".join(letters(rng, 12, "abcdef")) for _ in y]
    texts = [
        f"{f} {['not bad but good', 'not good but bad'][v]} {f}"
        for f, v in zip(fill, y, strict=True)
    ]
    assert correlation(learned(texts[:400], y[:400]), texts[400:], y[400:]) > 0.9


def test_ids_and_mere_names_of_levels_get_no_score(rng):
    shop = rng.integers(200, size=2000)
    X = pd.DataFrame(
        {"shop": [f"s{k}" for k in shop], "id": [letters(rng, 9) for _ in shop]}
    )
    assert learned(X, rng.normal(size=200)[shop], n_words=9).describe(2) == [
        f"category of {np.sum(np.bincount(shop) > 2)} levels",
        "ignored: its values do not recur, like row IDs",
    ]


@pytest.mark.parametrize("word", ["won't", "возврат", "退款", "😡", "404"])
def test_the_words_that_are_flagged_go_with_the_target(word, rng):
    others, y = [letters(rng, 5) for _ in range(100)], 1 * (rng.random(1000) < 0.05)
    texts = [" ".join([*rng.choice(others, 9), "of", word.upper() * v, "t"]) for v in y]
    found = [f.word for f in learned(texts, y, n_words=9).fields if isinstance(f, Word)]
    assert len(found) == 1
    assert found[0] in word
    assert found[0] == word or word == "退款"


@pytest.mark.parametrize("n_copies", [1, 4])
def test_nothing_that_under_three_observations_had_is_kept(n_copies, rng):
    names = [letters(rng, 7, "uvwxyz") for _ in range(300)] + ["uvuvuvu"] * 2
    y = rng.integers(2, size=302)
    X = pd.DataFrame({"name": names, "x": rng.normal(size=302)})
    X["note"] = [
        f"{n} {['fine', 'late'][v]} {n} {n}" for n, v in zip(names, y, strict=True)
    ]
    X["small"] = ["rare", "rare", *"ab" * 150]
    X["ordered"] = pd.Categorical(X["small"], ["b", "rare", "a"], ordered=True)
    rows = np.arange(302).repeat(n_copies)
    schema = learned(X.iloc[rows], y[rows], n_words=9)
    stored = pickle.dumps(schema)
    assert b"late" in stored
    assert schema.levels[3:5] == [["a", "b"], ["b", "a"]]
    assert not any(secret.encode() in stored for secret in [*names, "rare"])


def test_equal_rows_of_a_small_table_are_observations():
    y = np.arange(60) % 3
    assert learned(np.array(list("abc"))[y], y).levels == [list("abc")]


def test_a_sparse_score_fits_heavy_tails_and_leaves_out_rare_columns(rng):
    X = sparse.random_array((2500, 150), density=0.08, rng=rng).tolil()
    X[2:, 7], X[:2, 7] = 0, 1
    X = X.tocsr()
    X.data = 5 + rng.pareto(3, X.nnz) * 9
    y = X @ rng.normal(size=150)
    X.data[0] = 1e12
    schema = learned(X[:2000], y[:2000])
    assert 7 not in [*schema.fields[-1].terms, *schema.sources]
    assert correlation(schema, X[2000:], y[2000:]) > 0.985


def warned(schema, cells):
    with warnings.catch_warnings(record=True, action="always") as caught:
        schema.read(table(cells))
    assert all("Column 'c'" in str(warning.message) for warning in caught)
    return bool(caught)


def test_a_recoded_column_is_named_and_new_customers_are_not(rng):
    k, y = rng.integers(40, size=1000), rng.normal(size=1000)
    known, recoded = np.char.add("c", k.astype(str)), np.char.add("no. ", k.astype(str))
    schema = learned(known, y)
    assert warned(schema, recoded[:60])
    assert warned(learned(np.where(k % 2, "m", "f"), y), ["male", "female"] * 20)
    assert not warned(schema, np.where(k < 8, known, recoded))
    assert not warned(schema, recoded[:5])
    assert not warned(schema, recoded[k == 0])
    assert not warned(learned(known[k >= 10], y[k >= 10]), known[k < 10])
    assert not warned(learned(known, y, groups=k), recoded)
    mostly_new = np.where(k < 20, known, [letters(rng, 9) for _ in k])
    assert not warned(learned(mostly_new, y), recoded)


@pytest.mark.parametrize("share", [0.1, 0.9])
@pytest.mark.parametrize("far", [-999.0, 1e9, "9999-12-31", "1900-01-01"])
def test_a_far_placeholder_is_a_flag(far, share, rng):
    days, is_far = rng.integers(60, size=600), rng.random(600) < share
    usual = days.astype("M8[D]").astype(str) if isinstance(far, str) else days
    cells = np.where(is_far, far, usual)
    found = learned(cells, rng.normal(size=600)).read(table(cells))
    np.testing.assert_array_equal(found[:, 0], np.where(is_far, np.nan, days))
    np.testing.assert_array_equal(found[:, -1], is_far)


@pytest.mark.parametrize("far", [-1, 99_999_999, 29_991_231])
def test_a_placeholder_does_not_hide_integer_dates(far, rng):
    days = pd.date_range("2021-01-04", periods=400)
    cells = np.where(np.arange(400) % 3, far, days.strftime("%Y%m%d").astype(int))
    found = learned(cells, rng.normal(size=400)).read(table(cells))
    weekdays = np.where(cells == far, np.nan, days.day_of_week)
    np.testing.assert_array_equal(found[:, 2], weekdays)


def test_zeros_skewed_values_and_a_grid_are_no_placeholders(rng):
    amounts = rng.lognormal(5, 2, 500) * (rng.random(500) < 0.4)
    X = np.c_[amounts, 10.0 ** rng.integers(5, size=500), rng.geometric(0.5, 500)]
    assert learned(X, rng.normal(size=500)).is_numeric
