"""Searches on a Dask cluster, and tables that are read from Parquet in chunks."""

import pickle
import tracemalloc

import joblib
import numpy as np
import pyarrow.parquet as pq
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from sktransfer import BiradialRBFClassifier
from tests.estimators.quick import each, frame_problem, outputs, stream_options


def test_a_search_in_a_dask_worker_finds_what_a_local_one_finds():
    model = BiradialRBFClassifier(effort="quick", random_state=0)
    X, y = frame_problem(model, 120)
    search = GridSearchCV(model, {"alpha": [0.1, 1]}, cv=2, error_score="raise")
    local = clone(search).fit(X, y)
    loopback = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": "127.0.0.1:0",
    }
    cluster = LocalCluster(n_workers=1, threads_per_worker=2, **loopback)
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        remote = search.set_params(n_jobs=-1).fit(X, y)
        fitted = client.submit(local.best_estimator_.fit, X, y, pure=False).result()
    assert_array_equal(*(s.cv_results_["mean_test_score"] for s in (local, remote)))
    assert_array_equal(outputs(fitted, X), outputs(local, X))


@each(lambda model: hasattr(model, "partial_fit"))
def test_a_parquet_file_is_learned_in_chunks_in_constant_memory(model, tmp_path):
    X, y = frame_problem(model, 6000)
    X.assign(target=y).to_parquet(tmp_path / "rows.parquet", row_group_size=300)
    held = []
    with pq.ParquetFile(tmp_path / "rows.parquet") as file:
        for number, batch in enumerate(file.iter_batches(batch_size=300)):
            if number == 10:  # By now everything is compiled.
                tracemalloc.start()
            chunk = batch.to_pandas()
            labels = chunk.pop("target")
            model.partial_fit(chunk, labels, **stream_options(model))
            held.append(len(pickle.dumps(model)))
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert model.score(X, y) > 0.95
    assert np.ptp(held[10:]) < 10_000
    assert grown < 1_000_000
