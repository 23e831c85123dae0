"""Fitted models as ONNX files, to be scored without Python. This needs the extra ``onnx``.

Importing it also registers the estimators with skl2onnx, where that can be imported.
"""

from contextlib import suppress

try:
    from ._model import to_onnx
except ModuleNotFoundError as error:
    raise ImportError(
        f'sktransfer.export needs {error.name}. Install the extra "onnx": in a clone, '
        'pip install ".[onnx]".'
    ) from error

__all__ = ["to_onnx"]

# Whoever needs skl2onnx imports it too, and so learns why that fails.
with suppress(ImportError):
    from . import _skl2onnx

    _skl2onnx.register()
