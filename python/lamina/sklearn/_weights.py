from typing import Any

import numpy as np
from sklearn.utils import check_array

from lamina._data import Array
from lamina._errors import Error


def checked_weights(sample_weight: Any, rows: int) -> Array | None:
    """A weight for each row, or None."""
    if sample_weight is None:
        return None
    given = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights: Array = check_array(
        given, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise Error(f"sample_weight has the shape {weights.shape}, and needs {(rows,)}")
    if (weights < 0).any() or not weights.any():
        raise Error("sample_weight needs at least one non-zero weight, and none that is negative")
    return weights
