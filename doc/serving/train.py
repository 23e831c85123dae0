from pathlib import Path

import numpy as np
import pandas as pd

from sktransfer import BiradialRBFRegressor
from sktransfer.export import to_onnx

rng = np.random.default_rng(0)
flats = pd.DataFrame(
    {
        "area": rng.uniform(30, 120, 1000),
        "district": rng.choice(["centre", "harbour", "hills"], 1000),
        "listed": pd.date_range("2022-01-01", periods=1000),
    }
)
rent = 10 * flats["area"] + 300 * (flats["district"] == "centre")
model = BiradialRBFRegressor(random_state=0).fit(flats, rng.normal(rent, 30))

Path("rent.onnx").write_bytes(to_onnx(model, coverage=0.9).SerializeToString())
