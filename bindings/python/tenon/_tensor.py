"""Tensors. Shapes are in NumPy's order, which is the reverse of ggml's."""

from __future__ import annotations

import math
import operator
import threading
from collections.abc import Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

from tenon.lib import native

# NumPy is imported on use, since the command would otherwise wait for it at every start.
if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

Operand: TypeAlias = "Tensor | ArrayLike"
Index: TypeAlias = SupportsIndex | slice | EllipsisType | None

MOST_AXES = 4
NUMPY_TYPES = {"f16": "float16", "f32": "float32", "f64": "float64"} | {f"i{n}": f"int{n}" for n in (8, 16, 32, 64)}


def extents_of(shape: Sequence[int]) -> list[int]:
    if len(shape) > MOST_AXES:
        raise native.Error(f"a tensor has at most {MOST_AXES} axes, and the shape {tuple(shape)} has {len(shape)}")
    return [*reversed(shape), 1, 1, 1, 1][:MOST_AXES]


class Tensor:
    """An array of up to four axes, or the promise of one.

    An op on tensors that have data computes at once. One that depends on a `placeholder` is recorded, for a `Graph`.
    """

    # Makes NumPy leave `array + tensor` to this class.
    __array_priority__ = 100

    def __init__(self, node: native.Node, ndim: int) -> None:
        """Use `tensor`, `from_dlpack` or `placeholder`."""
        self._node = node
        self._ndim = ndim

    @property
    def ndim(self) -> int:
        return self._ndim

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(reversed(self._node.extents[: self.ndim]))

    @property
    def type(self) -> str:
        """ggml's name for it, such as "f32" or "q4_K"."""
        return self._node.type

    @property
    def nbytes(self) -> int:
        return self._node.nbytes

    @property
    def name(self) -> str:
        return self._node.name

    def named(self, name: str) -> Tensor:
        """Gives it a name for memory maps and errors, and returns it."""
        self._node.name = name
        return self

    def astype(self, type: str) -> Tensor:
        """Converts, quantises or dequantises."""
        if type.lower() == self.type.lower():
            return self
        through_f32 = self if "f32" in (self.type, type.lower()) else self.astype("f32")
        return apply("cast", self.ndim, through_f32, type)

    def contiguous(self) -> Tensor:
        return self if self._node.is_contiguous else build("cont", self.ndim, self)

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        """As in NumPy. It copies only a tensor that is not contiguous."""
        sizes = [size for part in shape for size in (part if isinstance(part, Sequence) else [part])]
        if sizes.count(-1) == 1:
            sizes[sizes.index(-1)] = math.prod(self.shape) // max(-math.prod(sizes), 1)
        return apply("reshape_4d", len(sizes), self, *extents_of(sizes))

    def transpose(self, *axes: int) -> Tensor:
        """A view with the axes in this order, or by default reversed."""
        order = [axis + self.ndim * (axis < 0) for axis in axes or reversed(range(self.ndim))]
        if sorted(order) != list(range(self.ndim)):
            raise native.Error(f"transpose: {axes} is no order of the axes of {self.shape}")
        places = [self.ndim - 1 - order.index(axis) for axis in reversed(range(self.ndim))]
        return build("permute", self.ndim, self, *places, *range(self.ndim, MOST_AXES))

    @property
    def T(self) -> Tensor:
        return self.transpose()

    @property
    def mT(self) -> Tensor:
        """A view with the last two axes swapped."""
        return self.transpose(*range(self.ndim - 2), -1, -2)

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Tensor:
        """A view, by whole numbers and slices that go forwards. Rows of a quantised tensor stay whole."""
        parts = list(index) if isinstance(index, tuple) else [index]
        spare = self.ndim - sum(part is not None and part is not ... for part in parts)
        if spare < 0 or parts.count(...) > 1:
            raise IndexError(f"too many indices for the shape {self.shape}")
        at = parts.index(...) if ... in parts else len(parts)
        parts[at : at + 1] = [slice(None)] * spare
        if self._node.block_size > 1 and parts[-1] != slice(None):
            raise native.Error(f"the rows of a {self.type} tensor cannot be cut; use astype('f32')")
        axes = zip(self.shape, reversed(self._node.strides[: self.ndim]), strict=True)
        kept: list[tuple[int, int]] = []
        offset = 0
        for part in parts:
            size, stride = (1, 0) if part is None else next(axes)
            if part is None or isinstance(part, slice | EllipsisType):
                chosen = range(size)[part] if isinstance(part, slice) else range(1)
                if chosen.step < 0:
                    raise IndexError("a tensor cannot be viewed backwards")
                kept.append((len(chosen), stride * chosen.step))
                offset += chosen.start * stride
            elif -size <= operator.index(part) < size:
                offset += operator.index(part) % size * stride
            else:
                raise IndexError(f"index {part} is outside an axis of {size}")
        extents = extents_of([size for size, _ in kept])
        strides = [*(stride for _, stride in reversed(kept)), 0, 0, 0, 0][:MOST_AXES]
        return Tensor(self._node.view(extents, strides, offset), len(kept))

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a tensor without axes has no length")
        return self.shape[0]

    def __dlpack__(self, **options: Any) -> Any:
        return self._node.export(self.ndim).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def numpy(self) -> NDArray[Any]:
        """The same memory as an array. A type that NumPy lacks is converted to float32."""
        import numpy as np

        return np.from_dlpack(self if self.type in NUMPY_TYPES else self.astype("f32"))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self.type not in NUMPY_TYPES:
            raise ValueError(f"NumPy has no {self.type}, so a copy is needed")
        array = self.numpy()
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __float__(self) -> float:
        return float(self.numpy().item())

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __repr__(self) -> str:
        head = f"Tensor({self.type}, shape={self.shape}"
        if not self._node.has_data:
            return f"{head}, without data)"
        return f"{head})\n{self.numpy()}" if self.type in NUMPY_TYPES else f"{head})"

    def __add__(self, other: Operand) -> Tensor:
        return elementwise("add", self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return elementwise("add", other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return elementwise("sub", self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return elementwise("sub", other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return elementwise("mul", self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return elementwise("mul", other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return elementwise("div", self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return elementwise("div", other, self)

    def __neg__(self) -> Tensor:
        return apply("neg", self.ndim, self)

    def __abs__(self) -> Tensor:
        return apply("abs", self.ndim, self)

    def __matmul__(self, other: Operand) -> Tensor:
        return matmul(self, other)

    def __rmatmul__(self, other: Operand) -> Tensor:
        return matmul(other, self)


def from_dlpack(array: object) -> Tensor:
    """Shares the memory of anything on the CPU that has `__dlpack__`, and never copies."""
    return Tensor(*native.import_array(array))


def tensor(values: Operand, type: str | None = None) -> Tensor:
    """A tensor of that type. An array that has it, and a layout that can be shared, is not copied.

    By default float16 and signed integers of up to 32 bits stay, other integers become i32, and all else f32.
    """
    import numpy as np

    if isinstance(values, Tensor):
        return values if type is None else values.astype(type)
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise native.Error(f"a tensor holds real numbers, not {array.dtype}")
    if type is None:
        usual = "i32" if array.dtype.kind in "iu" else "f32"
        type = {"float16": "f16", "int8": "i8", "int16": "i16"}.get(array.dtype.name, usual)
    with np.errstate(invalid="ignore"):
        stored = array.astype(NUMPY_TYPES.get(type.lower(), "float32"), copy=False)
    if stored.dtype.kind == "i" and stored is not array and not np.array_equal(stored, array):
        raise native.Error(f"the array has values that {type} cannot hold")
    if not stored.flags.aligned or min(stored.strides, default=1) <= 0:
        stored = stored.copy()
    return from_dlpack(stored).astype(type)


def placeholder(shape: Sequence[int], type: str = "f32", name: str = "input") -> Tensor:
    """An input of a `Graph`."""
    return Tensor(native.placeholder(type, extents_of(shape)), len(shape)).named(name)


class PerThread(threading.local):
    evaluator: native.Evaluator | None = None


per_thread = PerThread()


def build(op: str, ndim: int, *arguments: object) -> Tensor:
    """Calls ggml's function, and computes the result if it can."""
    nodes = [argument._node if isinstance(argument, Tensor) else argument for argument in arguments]
    result = native.ops[op](*nodes)
    if not result.has_data and all(node.has_data for node in nodes if isinstance(node, native.Node)):
        if per_thread.evaluator is None:
            per_thread.evaluator = native.Evaluator("CPU", 0)
        (result,) = per_thread.evaluator.compute([result], [], [])
    needed = max((axis + 1 for axis, size in enumerate(result.extents) if size != 1), default=0)
    return Tensor(result, max(ndim, needed))


def apply(op: str, ndim: int, *arguments: object) -> Tensor:
    """The same, for an op that needs contiguous operands."""
    return build(op, ndim, *(each.contiguous() if isinstance(each, Tensor) else each for each in arguments))


def with_rows(x: Tensor) -> Tensor:
    """For an op that needs only each row to be contiguous."""
    if x._node.has_contiguous_rows:
        return x
    if x._node.block_size > 1:
        raise native.Error(f"a {x.type} matrix can be multiplied only along its rows, as in x @ w.T")
    return x.contiguous()


def common_shape(op: str, left: tuple[int, ...], right: tuple[int, ...]) -> tuple[int, ...]:
    import numpy as np

    try:
        return np.broadcast_shapes(left, right)
    except ValueError:
        raise native.Error(f"{op}: the shapes {left} and {right} do not broadcast") from None


def broadcast(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return x if x._node.extents == extents_of(shape) else apply("repeat_4d", len(shape), x, *extents_of(shape))


def elementwise(op: str, left: Operand, right: Operand) -> Tensor:
    a, b = tensor(left, "f32"), tensor(right, "f32")
    shape = common_shape(op, a.shape, b.shape)
    # ggml broadcasts only the second operand.
    if op in ("add", "mul") and math.prod(a.shape) < math.prod(b.shape):
        a, b = b, a
    return apply(op, len(shape), broadcast(a, shape), b)


def matmul(left: Operand, right: Operand) -> Tensor:
    a, b = tensor(left), tensor(right)
    if min(a.ndim, b.ndim) == 0 or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise native.Error(f"matmul: the shapes {a.shape} and {b.shape} do not match")
    rows = a if a.ndim > 1 else a[None]
    columns = b.mT if b.ndim > 1 else b[None]
    batch = common_shape("matmul", rows.shape[:-2], columns.shape[:-2])
    # ggml's first operand is the weights, which may have any type and are broadcast.
    swapped = rows._node.block_size > 1
    weights, x = (rows, columns) if swapped else (columns, rows)
    if weights.type.startswith("i") and weights._node.block_size == 1:
        weights = weights.astype("f32")
    x = broadcast(with_rows(x).astype("f32"), batch + x.shape[-2:])
    product = build("mul_mat", len(batch) + 2, with_rows(weights), x)
    product = product.mT if swapped else product
    if min(a.ndim, b.ndim) > 1:
        return product
    return product.reshape(batch + a.shape[-2:-1] + (b.shape[-1:] if b.ndim > 1 else ()))
