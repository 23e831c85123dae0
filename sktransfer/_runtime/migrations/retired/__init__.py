"""Parts that training no longer makes, kept to evaluate the models that have them.

Importing this package registers their tags. `storage` does so when it meets one.
"""

from . import contributions, extrapolation, imputing, nested, sparse

__all__ = ["contributions", "extrapolation", "imputing", "nested", "sparse"]
