"""How a table happens to be written down does not change the quality of a model."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier

from tests.estimators.quick import each, target

LIBRARIES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "pyarrow": pa.Table.from_pandas,
    "objects": pd.DataFrame.to_numpy,
}
WORDS = st.text(st.characters(categories=["L"]), min_size=4, max_size=6)


def quality(model, unit=1.0, offset=0.0, levels="abc", labels=(0, 1), library="pandas"):
    rng = np.random.default_rng(0)
    size, kind = rng.normal(size=500), rng.integers(3, size=500)
    y = target(model, np.where(kind == 1, size + 1, size - 1))
    y = np.array(labels)[y] if is_classifier(model) else y * unit + offset
    X = pd.DataFrame(
        {
            "size": size * unit + offset,
            "kind": pd.Categorical.from_codes(kind, list(levels)),
        }
    )
    train, test = (LIBRARIES[library](part) for part in (X[:300], X[300:]))
    return clone(model).fit(train, y[:300]).score(test, y[300:])


@each()
def test_units_offsets_names_and_libraries_do_not_matter(model):
    if "max_conditions" in model.get_params():
        model.set_params(max_conditions=4)
    plain = quality(model)
    assert plain > 0.9

    @settings(max_examples=5, suppress_health_check=[HealthCheck.too_slow])
    @given(
        unit=st.sampled_from([-1e-9, -1.0, 1e-30, 0.3048, 1e30]),
        offset=st.floats(-1e6, 1e6),
        levels=st.lists(WORDS, min_size=3, max_size=3, unique=True),
        labels=st.lists(WORDS, min_size=2, max_size=2, unique=True),
        library=st.sampled_from(list(LIBRARIES)),
    )
    def check(unit, offset, **spelling):
        assert abs(quality(model, unit, offset * unit, **spelling) - plain) < 0.02

    check()
