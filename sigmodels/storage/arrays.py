"""Arrays as JSON objects.

Nearly all of a wide model is the principal axes of X, which are as many numbers as the data. To
keep it smaller than its data, the minor axes are written to 40 bits, and whatever lies in the
span of the axes is written by its coordinates. Coefficients, and so predictions, stay exact.
"""

import base64
from typing import Any

import numpy as np

from sigmodels.linalg.arrays import Array

Packed = dict[str, Any]

BYTES = 5
MINOR = 30  # an axis is minor if its spread is within this factor of the least


class Packer:
    """Gathers the arrays of a document. One that appears several times is written once."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.packed: list[Packed] = []
        self._seen: dict[int, tuple[int, Array]] = {}
        self._axes, self._exact = None, document["equation"]["coef"]
        axes, sd = document["observations"]["basis"], document["observations"]["sd"]
        if axes.size > 5000 and axes.shape[1] > 1.5 * len(axes) and _is_orthonormal(axes):
            major = int(np.sum((sd * MINOR < sd.max(axis=1, keepdims=True)).any(axis=0)))
            step = np.abs(axes).max() / (2 ** (8 * BYTES - 1) - 1)
            whole = np.rint(axes[major:] / step).astype("<i8", order="C")
            minor = _text(whole.view(np.uint8).reshape(-1, 8)[:, :BYTES])
            self._axes, self._seen[id(axes)] = axes, (0, axes)
            self.packed.append({"major": _plain(axes[:major]), "minor": minor, "step": step})

    def position(self, array: Array) -> int:
        """Return where an array is among those packed."""
        if id(array) not in self._seen:
            self._seen[id(array)] = len(self.packed), array
            self.packed.append(self._pack(array))
        return self._seen[id(array)][0]

    def _pack(self, array: Array) -> Packed:
        axes, numbers = self._axes, array.dtype.kind == "f" and array.itemsize == 8
        if axes is None or not (numbers and array.size and array.shape[-1:] == axes.shape[1:]):
            return _plain(array)
        if (array == 1).all():
            return {"ones": array.shape}
        rows = array.reshape(-1, axes.shape[1])
        along = rows @ axes.T
        along += (rows - along @ axes) @ axes.T  # the axes are orthogonal only to rounding
        inside = (
            np.abs(rows - along @ axes) <= 1e-11 * np.abs(rows).max(axis=1, keepdims=True)
        ).all()
        if inside and array is not self._exact:
            return {"along_axes": _plain(along.reshape(*array.shape[:-1], -1))}
        return _plain(array)


def unpack(packed: list[Packed]) -> list[Array]:
    """Return the arrays."""
    arrays: list[Array] = []
    for each in packed:
        match each:
            case {"major": major, "minor": str(minor), "step": float(step)}:
                arrays.append(_axes(_read(**major), minor, step))
            case {"along_axes": along}:
                arrays.append(_read(**along) @ arrays[0])
            case {"ones": [*_, last] as shape} if last == arrays[0].shape[1]:
                arrays.append(np.broadcast_to(1.0, shape))
            case _:
                arrays.append(_read(**each))
    return arrays


def _is_orthonormal(rows: Array) -> bool:
    probe = np.cos(np.arange(len(rows)) ** 2.0)
    return bool(np.abs(rows @ (probe @ rows) - probe).max() < 1e-9)


def _axes(major: Array, minor: str, step: float) -> Array:
    data, p = bytes(8 - BYTES) + base64.b64decode(minor, validate=True), major.shape[1]
    # Each number is read with the bytes before it, which the shift then drops.
    whole = np.ndarray((len(data) // BYTES,), "<i8", data, strides=(BYTES,)) >> 8 * (8 - BYTES)
    axes = np.vstack([major, whole.reshape(-1, p) * step])
    # Make each orthogonal to those before it again, so that rounding cannot leak a major
    # component of a row into a minor one.
    error = axes @ axes.T - np.eye(len(axes))
    correction = np.tril(error) - np.diag(error.diagonal()) / 2
    axes[len(major) :] -= correction[len(major) :].astype("f4") @ axes.astype("f4")
    return axes


def _plain(array: Array) -> Packed:
    little = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return {"dtype": little.dtype.str, "shape": array.shape, "base64": _text(little)}


def _text(array: Array) -> str:
    return base64.b64encode(array.tobytes()).decode("ascii")


def _read(dtype: str, shape: list[int], **text: str) -> Array:
    if (
        not isinstance(dtype, str)
        or np.dtype(dtype).kind not in "biufU"
        or min(shape, default=0) < 0
    ):
        raise ValueError(f"an array cannot have dtype {dtype} and shape {shape}")
    data = bytearray(base64.b64decode(text["base64"], validate=True))
    return np.frombuffer(data, dtype).reshape(shape)
