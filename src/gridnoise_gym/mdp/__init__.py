"""A task enumerated as tables: solving it, evaluating policies, and distances between its contexts.

The envs import `tables`, so neither that module nor this one may import SciPy.
"""
