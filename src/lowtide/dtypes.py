"""NumPy's dtypes by name. The library for bfloat16 takes 8 MiB, so it is imported only when that is met."""

from functools import cache
from typing import Any

import numpy as np


@cache
def dtype_named(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401  It teaches NumPy the name.
    return np.dtype(name)


def largest(dtype: np.dtype[Any]) -> float:
    """Of a floating-point dtype. bfloat16 has float32's range, to within a rounding."""
    return float(np.finfo(np.float32 if dtype.name == "bfloat16" else dtype).max)
