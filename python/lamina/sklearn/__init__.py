"""Estimators for scikit-learn.

`MLPClassifier` and `MLPRegressor` take the place of scikit-learn's. `TableClassifier` and
`TableRegressor` are `lamina.fit`.
"""

from lamina.sklearn._mlp import MLPClassifier, MLPRegressor
from lamina.sklearn._table import TableClassifier, TableRegressor

__all__ = ["MLPClassifier", "MLPRegressor", "TableClassifier", "TableRegressor"]
