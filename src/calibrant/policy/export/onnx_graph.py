"""An ONNX graph under construction."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

from calibrant.core.arrays import Floats

# The name of a node's output.
Tensor = str
DOUBLE, TEXT = onnx.TensorProto.DOUBLE, onnx.TensorProto.STRING


class Graph:
    """Call it with an operator and its inputs. Numbers and arrays become constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: dict[str, onnx.ValueInfoProto] = {}
        self.outputs: list[onnx.ValueInfoProto] = []

    def __call__(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> Tensor:
        names = [x if isinstance(x, Tensor) else self._constant(x) for x in inputs]
        output = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def input(self, name: str, kind: int, width: int = 0) -> Tensor:
        self.inputs[name] = _column(name, kind, width)
        return name

    def output(self, name: str, x: Tensor, width: int = 0) -> None:
        self.nodes.append(onnx.helper.make_node("Identity", [x], [name]))
        self.outputs.append(_column(name, DOUBLE, width))

    def _constant(self, value: ArrayLike) -> Tensor:
        name = f"constant_{len(self.constants)}"
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def times(self, x: Tensor, factor: float) -> Tensor:
        if factor == 1:
            return x
        if abs(factor - 1) < 1e-6:
            # onnxruntime drops a factor that is 1 in single precision.
            return self("Mul", self("Mul", x, factor / 2), 2.0)
        return self("Mul", x, factor)

    def filled(self, like: Tensor, value: ArrayLike) -> Tensor:
        return self("Expand", value, self("Shape", like))

    def row_sum(self, x: Tensor) -> Tensor:
        return self("ReduceSum", x, [1])

    def row_max(self, x: Tensor) -> Tensor:
        return self("ReduceMax", x, axes=[1])

    def is_number(self, x: Tensor) -> Tensor:
        return self("LessOrEqual", x, np.inf)

    def count_up_to(self, edges: Floats, x: Tensor) -> Tensor:
        """Search in halves: ONNX has no operator for it, and comparing with every edge is slow."""
        halvings = len(edges).bit_length()
        # Nothing reaches NaN, not even infinity.
        beyond = np.full(2**halvings - len(edges) - 1, np.nan)
        padded, count = self("Identity", np.r_[np.nan, edges, beyond]), self.filled(x, 0)
        for power in reversed(range(halvings)):
            trial = self("Add", count, 2**power)
            edge = self("Gather", padded, trial)
            count = self("Where", self("GreaterOrEqual", x, edge), trial, count)
        return count


def _column(name: str, kind: int, width: int) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, kind, ["batch", width] if width else ["batch"])
