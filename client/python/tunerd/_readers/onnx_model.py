"""The convolutions of one training step of an ONNX model, as PyTorch would run them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from tunerd._layer import DataType, Layer, Pass
from tunerd._readers.tally import Tally, Unreadable

_TYPES: dict[int, DataType] = {
    onnx.TensorProto.FLOAT16: "f16",
    onnx.TensorProto.BFLOAT16: "bf16",
    onnx.TensorProto.FLOAT: "f32",
    onnx.TensorProto.DOUBLE: "f64",
}
_CONVOLUTIONS = {"Conv", "ConvTranspose"}
_OTHER_CONVOLUTIONS = {"ConvInteger", "QLinearConv", "DeformConv", "FusedConv", "NhwcConv"}
# ONNX does not say which constants are trained. Those of these operators are taken to be.
_WITH_WEIGHTS = {"Gemm", "MatMul", "PRelu", "RNN", "GRU", "LSTM", *_CONVOLUTIONS}
_WITH_WEIGHTS |= {f"{kind}Normalization" for kind in ("Batch", "Group", "Instance", "Layer", "RMS")}
_WITHOUT_GRADIENT = {"Shape", "Size", "ArgMax", "ArgMin"}
_MOST_SHAPE_BYTES = 1024


@dataclass(frozen=True)
class Options:
    """What the job does differently from the file."""

    inputs: Sequence[Sequence[int]] = ()  # The sizes of the model's first inputs.
    dtype: DataType | None = None
    layout: Literal["nchw", "nhwc"] = "nchw"


def read(data: bytes, options: Options) -> tuple[list[Layer], list[str]]:
    """The layers, and a message for each convolution that is left out."""
    graph = _with_shapes(data, options.inputs).graph
    tensors = {v.name: v.type.tensor_type for v in (*graph.input, *graph.value_info, *graph.output)}
    for weight in graph.initializer:
        tensors[weight.name] = _type_of(weight).tensor_type
    tally, faults = Tally(), []
    with_gradient: set[str] = set()
    constants = {weight.name for weight in graph.initializer}
    for node in graph.node:
        name = node.name or " ".join(node.output)
        try:
            if node.op_type in _CONVOLUTIONS:
                layer = _layer(node, tensors, options)
                passes: list[Pass] = ["fwd", "wgrad"]
                if node.input[0] in with_gradient:
                    passes.append("dgrad")
                tally.add(layer, name, passes)
            elif node.op_type in _OTHER_CONVOLUTIONS:
                raise Unreadable(f"tunerd does not tune {node.op_type}; use the plain model")
            elif any(inner.op_type in _CONVOLUTIONS for inner in _nodes_inside(node)):
                raise Unreadable(f"the convolutions inside {node.op_type} are not read")
        except Unreadable as error:
            faults.append(f"node {name!r}: {error}")
        is_embedding = node.op_type == "Gather" and node.input[0] in constants
        is_trained = node.op_type in _WITH_WEIGHTS or is_embedding
        if node.op_type not in _WITHOUT_GRADIENT and (is_trained or with_gradient & {*node.input}):
            with_gradient.update(filter(None, node.output))
    return tally.layers(), faults


def _type_of(weight: onnx.TensorProto) -> onnx.TypeProto:
    return onnx.helper.make_tensor_type_proto(weight.data_type, weight.dims)


def _nodes_inside(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield inner
            yield from _nodes_inside(inner)


def _with_shapes(data: bytes, sizes: Sequence[Sequence[int]]) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(data)
        for weight in model.graph.initializer:
            if len(weight.raw_data) > _MOST_SHAPE_BYTES:  # Each step below would copy it.
                weight.ClearField("raw_data")
        _set_input_sizes(model.graph, sizes)
        model = onnx.inliner.inline_local_functions(model)
        return onnx.shape_inference.infer_shapes(model, data_prop=True)
    except (
        DecodeError,
        RuntimeError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
    ) as error:
        raise Unreadable(f"not a whole ONNX model: {error}") from None


def _set_input_sizes(graph: onnx.GraphProto, sizes: Sequence[Sequence[int]]) -> None:
    weights = {weight.name for weight in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    if len(sizes) > len(inputs):
        raise Unreadable(f"--input is given {len(sizes)} times, for {len(inputs)} of the model's")
    for value, wanted in zip(inputs, sizes, strict=False):
        axes = value.type.tensor_type.shape.dim
        if len(axes) != len(wanted):
            raise Unreadable(f"--input needs {len(axes)} sizes for {_described(value)}")
        for axis, size in zip(axes, wanted, strict=True):
            axis.dim_value = size
    if sizes:  # What the file says of the other tensors no longer holds.
        del graph.value_info[:]
        for value in graph.output:
            value.type.tensor_type.ClearField("shape")
    if unsized := [v for v in inputs if _sizes(v.type.tensor_type) is None]:
        raise Unreadable(
            f"the file leaves sizes open in {_described(unsized[0])}; give them with --input, "
            "once for each input in order, such as --input 128x3x224x224"
        )


def _described(value: onnx.ValueInfoProto) -> str:
    axes = value.type.tensor_type.shape.dim
    return f"input {value.name!r} {[axis.dim_value or axis.dim_param for axis in axes]}"


def _sizes(tensor: Any) -> tuple[int, ...] | None:
    if tensor is None or not tensor.HasField("shape"):
        return None
    sizes = tuple(axis.dim_value for axis in tensor.shape.dim)
    return sizes if all(size > 0 for size in sizes) else None


def _layer(node: onnx.NodeProto, tensors: dict[str, Any], options: Options) -> Layer:
    names = (*node.input[:2], *node.output[:1])
    known = list(filter(None, (_sizes(tensors.get(name)) for name in names)))
    if len(known) != 3:
        raise Unreadable("its sizes cannot be inferred; export the model at the job's sizes")
    x, w, y = known
    rank = len(x) - 2
    dtype = options.dtype or _TYPES.get(tensors[node.input[1]].elem_type)
    if not 1 <= rank <= 3 or dtype is None:
        raise Unreadable("tunerd tunes f16, bf16, f32 and f64 in one to three dimensions")
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    stride = tuple(attributes.get("strides", [1] * rank))
    dilation = tuple(attributes.get("dilations", [1] * rank))
    extra = tuple(attributes.get("output_padding", [0] * rank))
    pads = attributes.get("pads")
    transposed = node.op_type == "ConvTranspose"
    lengths = {len(values) for values in (w[2:], y[2:], stride, dilation, extra)}
    if lengths != {rank} or (pads and len(pads) != 2 * rank):
        raise Unreadable(f"its weight or attributes do not fit an input of {rank} dimensions")

    # PyTorch pads both ends of an axis alike. Where ONNX does not, it would pad a
    # convolution's input first, or cut a transposed one's output afterwards.
    sizes, padding = list(x), []
    for axis in range(rank):
        large, small = (y, x) if transposed else (x, y)
        reach = (small[axis + 2] - 1) * stride[axis] + dilation[axis] * (w[axis + 2] - 1) + 1
        total = max(0, reach + extra[axis] - large[axis + 2])
        before, after = (pads[axis], pads[rank + axis]) if pads else (total // 2, -(-total // 2))
        padding.append(min(before, after))
        if not transposed:
            sizes[axis + 2] += abs(before - after)
    return Layer(
        dtype=dtype,
        layout=options.layout if rank > 1 and dtype != "f64" else "nchw",
        input=tuple(sizes),
        out_channels=y[1],
        kernel=w[2:],
        stride=stride,
        padding=tuple(padding),
        dilation=dilation,
        groups=attributes.get("group", 1),
        transposed=transposed or None,
        output_padding=extra if any(extra) else None,
    )
