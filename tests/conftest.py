import pytest
from hypothesis import settings
from sklearn.base import clone

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None)
settings.load_profile("quick")


@pytest.fixture
def model(request):
    return clone(request.param)
