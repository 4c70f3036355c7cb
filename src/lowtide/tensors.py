"""Named NumPy tensors, as safetensors files hold them."""

from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy
from blake3 import blake3
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]

# safetensors' own NumPy reader knows no bfloat16.
_DTYPES: dict[str, Any] = {
    "BOOL": np.bool_,
    "BF16": ml_dtypes.bfloat16,
    "C64": np.complex64,
    **{f"F{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"<i{bits // 8}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"<u{bits // 8}" for bits in (8, 16, 32, 64)},
}
DTYPE_NAMES = frozenset(np.dtype(dtype).name for dtype in _DTYPES.values())


def to_safetensors(tensors: Mapping[str, Array]) -> bytes:
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in tensors.items()})


def from_safetensors(content: bytes) -> Tensors:
    """The tensors, by name. Raises ValueError if it is not in that format."""
    try:
        return {
            name: np.frombuffer(view["data"], _DTYPES[view["dtype"]]).reshape(view["shape"])
            for name, view in sorted(safetensors.deserialize(content))
        }
    except KeyError as error:
        raise ValueError(f"its dtype {error} is not supported") from None
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is not in the safetensors format ({error})") from None


def digest(content: bytes | memoryview) -> str:
    return blake3(content).hexdigest()


def raw(array: Array) -> memoryview:
    """The elements' bytes in row-major order, with no copy if they already lie so."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def digest_of(array: Array) -> str:
    return digest(raw(array))


def is_floating(dtype: str) -> bool:
    return "float" in dtype


def wide_dtype(dtype: str) -> str:
    """The dtype in which differences and sums of a floating-point tensor are kept."""
    return "float64" if dtype == "float64" else "float32"


def widened(array: Array) -> Array:
    return array.astype(wide_dtype(array.dtype.name), copy=False)
