"""Fitted models as ONNX files, to be scored without Python. This needs the extra ``onnx``.

Importing it also registers the estimators with skl2onnx.
"""

try:
    from . import _skl2onnx
    from ._model import to_onnx
except ModuleNotFoundError as error:
    raise ImportError(
        f'sktransfer.export needs {error.name}. Install the extra "onnx": in a clone, '
        'pip install ".[onnx]".'
    ) from error

__all__ = ["to_onnx"]

_skl2onnx.register()
