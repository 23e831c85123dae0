"""`precompile` runs every kernel that ordinary use of an estimator needs."""

import pytest
from sklearn.base import is_classifier
from sklearn.datasets import load_diabetes, load_wine

import sktransfer as st
from sktransfer._runtime.compile import Kernel


@pytest.mark.parametrize("kind", [st.BiradialRBFClassifier, st.IncNetRegressor])
def test_a_later_fit_on_other_data_needs_no_other_kernel(kind, monkeypatch):
    calls, call = set(), Kernel.__call__

    def noting_call(kernel, *args):
        arrays = [one for one in args if hasattr(one, "flags")]
        calls.add((kernel, *[(a.dtype, a.ndim, a.flags.writeable) for a in arrays]))
        return call(kernel, *args)

    monkeypatch.setattr(Kernel, "__call__", noting_call)
    model = kind(random_state=0)
    st.precompile(model)
    assert not hasattr(model, "n_features_in_")
    prepared = set(calls)
    calls.clear()
    load = load_wine if is_classifier(model) else load_diabetes
    X, y = load(return_X_y=True, as_frame=True)
    model.fit(X, y).predict(X)
    assert calls
    assert calls <= prepared
