"""The public estimators: parameters, tags, docstrings and wiring."""
