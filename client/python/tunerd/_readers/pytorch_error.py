"""The ConvolutionParams block that PyTorch prints when cuDNN fails."""

import re

from tunerd._layer import PASSES, DataType, Pass
from tunerd._readers.described import Described
from tunerd._readers.tally import Unreadable

# The name also stands in C++ stack traces, but there with punctuation after it.
START = r"ConvolutionParams(?=\s*\n|\s+(?:memory_format|data_type))"
END = re.compile(r"(Forward|Backward\s+data|Backward\s+filter)\s+algorithm:")

_TYPES: dict[str, DataType] = {"HALF": "f16", "BFLOAT16": "bf16", "FLOAT": "f32", "DOUBLE": "f64"}
_PASSES: dict[str, Pass] = {"Forward": "fwd", "data": "dgrad", "filter": "wgrad"}
_NUMBERS = r"(\d{1,18}(?:\s*,\s*\d{1,18})*)"


def parse(text: str) -> Described:
    """`text` is the block. Its lines may have prefixes, and others between them."""
    settings, *tensors = re.split(r"\b(?:input|output|weight):\s+\w+Descriptor", text)[:4]
    if len(tensors) < 3:
        raise Unreadable("ConvolutionParams lacks the input, output or weight; is it cut off?")
    x, y, w = (_axes("dimA", tensor) for tensor in tensors)
    rank = len(x) - 2
    dtype = _field("data_type", r"CUDNN_DATA_(\w+)", settings)
    if dtype not in _TYPES:
        raise Unreadable(f"tunerd does not tune CUDNN_DATA_{dtype}")
    # An error of the search for an algorithm does not name its pass.
    end = END.search(text)
    return Described(
        dtype=_TYPES[dtype],
        channels_last=_field("tensor_format", "CUDNN_TENSOR_(NCHW|NHWC)", tensors[2]) == "NHWC",
        x=x,
        w=w,
        y=y,
        stride=_numbers("stride", settings)[:rank],
        padding=_numbers("padding", settings)[:rank],
        dilation=_numbers("dilation", settings)[:rank],
        groups=int(_field("groups", r"(\d{1,18})", settings)),
        passes=[_PASSES[end[1].split()[-1]]] if end else PASSES,
    )


def _field(name: str, value: str, text: str) -> str:
    if found := re.search(rf"\b{name}\s*=\s*{value}", text):
        return found[1]
    raise Unreadable(f"ConvolutionParams has no readable {name}")


def _numbers(name: str, text: str) -> list[int]:
    return [int(number) for number in _field(name, rf"\[?{_NUMBERS}", text).split(",")]


def _axes(name: str, tensor: str) -> list[int]:
    """The list ends with a comma, so a time stamp on the next line would pass for more of it."""
    return _numbers(name, tensor)[: int(_field("nbDims", r"(\d)", tensor))]
