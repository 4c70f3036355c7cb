"""Named NumPy tensors, as safetensors files hold them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from blake3 import blake3
from numpy.typing import NDArray

from lowtide.dtypes import dtype_named

Array = NDArray[Any]
Tensors = dict[str, Array]

# safetensors' own NumPy reader knows no bfloat16.
_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
DTYPE_NAMES = frozenset(_DTYPES.values())


def to_safetensors(tensors: Mapping[str, Array]) -> bytes:
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in tensors.items()})


def from_safetensors(content: bytes) -> Tensors:
    """The tensors, by name. Raises ValueError if it is not in that format."""
    try:
        return {
            name: np.frombuffer(view["data"], dtype_named(_DTYPES[view["dtype"]])).reshape(view["shape"])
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
