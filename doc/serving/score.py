import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession("rent.onnx")

listed = np.array([["2024-03-01"], ["NaT"]], "datetime64[s]")
flats = {
    "area": np.array([[80.0], [50.0]]),
    "district": np.array([["centre"], ["hills"]], object),
    "listed": (listed - np.datetime64("1970-01-01")) / np.timedelta64(1, "s"),
}
prediction, lower, upper = session.run(["prediction", "lower", "upper"], flats)

print(np.hstack([lower, prediction, upper]).round())
assert np.allclose(prediction, [[1100], [500]], atol=50)
