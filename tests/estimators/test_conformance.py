"""scikit-learn's own checks, with every estimator at its defaults."""

import pytest
from sklearn.utils import estimator_checks

import sktransfer
from tests.estimators.quick import each


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", sktransfer.__all__)
def test_check_estimator(name):
    results = estimator_checks.check_estimator(getattr(sktransfer, name)())
    unmet = {result["check_name"] for result in results if result["status"] != "passed"}
    assert unmet <= {"check_array_api_input"}


@each()
def test_column_names_are_checked(model):
    check = estimator_checks.check_dataframe_column_names_consistency
    check(type(model).__name__, model)


@each()
def test_checks_that_check_estimator_leaves_out(model):
    name = type(model).__name__
    estimator_checks.check_estimator_repr(name, model)
    estimator_checks.check_inplace_ensure_writeable(name, model)
    if "class_weight" in model.get_params():
        estimator_checks.check_class_weight_classifiers(name, model)
