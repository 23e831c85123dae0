"""Callbacks for tests, which work with scikit-learn 1.9 and 1.10."""

from sklearn import callback

#: Whether scikit-learn routes metadata to callbacks, as it does from 1.10 on.
ROUTES_TO_CALLBACKS = hasattr(callback, "AutoPropagatedCallbackMixin")
_Propagated = callback.AutoPropagatedCallbackMixin if ROUTES_TO_CALLBACKS else object


def monitor(scoring):
    """Return a ScoringMonitor of the training rows."""
    name = "scoring_train" if ROUTES_TO_CALLBACKS else "scoring"
    return callback.ScoringMonitor(**{name: scoring})


def logged(monitor, which="train"):
    """Return a monitor's rows, each a dict with "task_name" and the scores."""
    log = monitor.get_logs()
    return getattr(log, f"{which}_scores") if ROUTES_TO_CALLBACKS else log.data


class Listener(callback.FitCallback, _Propagated):
    """Notes the tasks that end, in inner estimators too."""

    max_propagation_depth = None

    def __init__(self):
        self.heard, self.open_fits = [], 0

    def setup(self, estimator, context):
        self.open_fits += 1

    def teardown(self, estimator, context):
        self.open_fits -= 1

    def on_fit_task_end(self, estimator, context):
        self.heard.append((type(estimator).__name__, context.task_name))
