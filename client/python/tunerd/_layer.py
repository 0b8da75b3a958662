"""Layers, and their text as a problem list."""

import dataclasses
import os
import re
from collections.abc import Sequence
from typing import Literal

Sizes = int | Sequence[int]
DataType = Literal["f16", "bf16", "f32", "f64"]
Pass = Literal["fwd", "dgrad", "wgrad"]

PASSES: tuple[Pass, ...] = ("fwd", "dgrad", "wgrad")
_USUAL_COLUMNS = "name,dtype,layout,input,out_channels,kernel,stride,padding,dilation,groups"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layer:
    """A convolution as PyTorch describes it; a row of a problem list.

    `input` is batch, channels and 1 to 3 sizes. Elsewhere one number stands for
    every axis. `passes` is all three by default, and `count` is how often one training
    step runs each of them. The last five fields are for other callers than PyTorch.
    """

    dtype: DataType
    input: Sequence[int]
    out_channels: int
    kernel: Sizes
    name: str | None = None
    layout: Literal["nchw", "nhwc", "strided"] = "nchw"
    stride: Sizes = 1
    padding: Sizes | Literal["same", "valid"] = 0
    dilation: Sizes = 1
    groups: int = 1
    transposed: bool | None = None
    output_padding: Sizes | None = None
    passes: Sequence[Pass] | None = None
    count: int | None = None
    alignment: int | None = None
    compute: str | None = None
    mode: str | None = None
    padding_after: Sizes | None = None
    tensor_strides: str | None = None
    tensor_alignments: Sizes | None = None


def to_text(value: object) -> str:
    """A value as tunerctl reads it, in a cell or after a flag."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Sequence) and not isinstance(value, str):
        are_passes = any(isinstance(item, str) and item.isalpha() for item in value)
        return (" " if are_passes else "x").join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def problem_list(layers: Sequence[Layer]) -> str:
    """A row for each layer, with the usual columns and any other that a layer sets."""
    fields = _USUAL_COLUMNS.split(",")
    fields += [
        field.name
        for field in dataclasses.fields(Layer)
        if field.name not in fields and any(getattr(x, field.name) is not None for x in layers)
    ]
    rows = [["pass" if field == "passes" else field for field in fields]]
    rows += [[_cell(field, getattr(layer, field)) for field in fields] for layer in layers]
    return "".join(",".join(row) + "\n" for row in rows)


def _cell(field: str, value: object) -> str:
    text = "all" if value == PASSES else to_text(value)
    # A spreadsheet would run such a name. tunerctl takes the apostrophe off again.
    if field == "name" and re.match(r"['\s]*[=+\-@]", text):
        text = "'" + text
    # The csv module would not quote "#1", which then reads as a comment.
    return text if re.fullmatch(r"[\w./: ]*", text) else '"' + text.replace('"', '""') + '"'
