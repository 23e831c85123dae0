"""Batch training: the objective, the solvers, and the search for a penalty."""
