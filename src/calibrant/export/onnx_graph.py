"""An ONNX graph under construction."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

# The name of a node's output.
Tensor = str


class Graph:
    """Call it with an operator and its inputs. Numbers and arrays become constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> Tensor:
        names = [x if isinstance(x, Tensor) else self._constant(x) for x in inputs]
        output = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, names, [output], **attributes))
        return output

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
