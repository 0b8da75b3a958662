"""The call of cuDNN that XLA quotes when an algorithm "is taking a while"."""

import re

from tunerd._layer import DataType, Pass
from tunerd._readers.described import Described
from tunerd._readers.tally import Unreadable

START = r"Trying\s+algorithm\s+(?:eng)?\d"
END = re.compile(r"custom_call_target=\W+__cudnn\$(\w+)\W")

_TYPES: dict[str, DataType] = {"f16": "f16", "bf16": "bf16", "f32": "f32", "f64": "f64"}
# The pass, and the places of x, w and y among the result and the operands.
_TARGETS: dict[str, tuple[Pass, tuple[int, int, int]]] = {
    "convForward": ("fwd", (1, 2, 0)),
    "convBiasActivationForward": ("fwd", (1, 2, 0)),
    "convBackwardInput": ("dgrad", (0, 2, 1)),
    "convBackwardFilter": ("wgrad", (1, 0, 2)),
}
# A type, sizes, and the axes from the innermost in memory to the outermost.
_LIST = r"(\d{1,18}(?:,\d{1,18})*)"
_TENSOR = re.compile(rf"\b(\w+)\[{_LIST}\]\{{{_LIST}[:}}]")


def parse(text: str) -> Described:
    """`text` is the alarm. Its window and labels describe the forward pass."""
    end = END.search(text)
    if end is None:
        raise Unreadable("XLA's alarm has no custom_call_target; is it cut off?")
    if end[1] not in _TARGETS:
        raise Unreadable(f"tunerd does not tune {end[1]}")
    pass_, places = _TARGETS[end[1]]
    call = re.sub(r"(?<=,)\s+", "", text[: end.start()])
    result, _, operands = call.partition("custom-call(")
    tensors = _TENSOR.findall(result)[:1] + _TENSOR.findall(operands)[:2]
    if len(tensors) < 3:
        raise Unreadable("XLA's alarm does not give the sizes of the call's operands")
    labels = re.search(r"dim_labels=([a-z\d]+)_([a-z\d]+)->([a-z\d]+)", call)
    if labels is None:
        raise Unreadable("XLA's alarm has no readable dim_labels")
    types = {tensor[0] for tensor in tensors}
    if len(types) > 1 or not types <= _TYPES.keys():
        raise Unreadable(f"tunerd does not tune convolutions of {' and '.join(sorted(types))}")

    roles = zip(places, labels.groups(), ("bf", "oi", "bf"), strict=True)
    (x, x_layouts), (w, w_layouts), (y, y_layouts) = (
        _in_pytorch_order(tensors[place], label, first) for place, label, first in roles
    )
    layouts = x_layouts & w_layouts & y_layouts
    if not layouts:
        raise Unreadable("its tensors are neither all channels first nor all channels last")
    rank = len(x) - 2
    padding = _window("pad", "0_0", rank, call)
    if any(before != after for before, after in padding):
        raise Unreadable("its padding differs between the two ends of an axis")
    mirrored = {flag for flag, *_ in _window("rhs_reversal", "0", rank, call)}
    if len(mirrored) > 1 or "lhs_dilate" in call or "batch_group_count" in call:
        raise Unreadable("its window is not one that cuDNN runs")
    groups = re.search(r"feature_group_count=(\d{1,18})", call)
    return Described(
        dtype=_TYPES[types.pop()],
        channels_last="nchw" not in layouts,
        x=x,
        w=w,
        y=y,
        stride=[step for step, *_ in _window("stride", "1", rank, call)],
        padding=[before for before, _ in padding],
        dilation=[step for step, *_ in _window("rhs_dilate", "1", rank, call)],
        groups=int(groups[1]) if groups else 1,
        passes=[pass_],
        mirrored=mirrored == {1},
    )


def _in_pytorch_order(
    tensor: tuple[str, str, str], labels: str, first: str
) -> tuple[list[int], set[str]]:
    """A tensor's sizes, and the layouts that its order in memory fits."""
    _, sizes, order = tensor
    spatial = "012345"[: len(labels) - 2]
    lengths, inner_to_outer = ([int(n) for n in text.split(",")] for text in (sizes, order))
    if sorted(labels) != sorted(first + spatial) or not (
        sorted(inner_to_outer) == list(range(len(lengths))) == list(range(len(labels)))
    ):
        raise Unreadable(f"the labels {labels} do not fit the tensor [{sizes}]{{{order}}}")
    size_of = dict(zip(labels, lengths, strict=True))

    def longer_than_one(axes: str) -> list[str]:
        return [axis for axis in axes if size_of[axis] > 1]

    in_memory = longer_than_one("".join(labels[axis] for axis in reversed(inner_to_outer)))
    layouts = {"nchw": first + spatial, "nhwc": first[0] + spatial + first[1]}
    fitting = {name for name, axes in layouts.items() if longer_than_one(axes) == in_memory}
    return [size_of[axis] for axis in first + spatial], fitting


def _window(name: str, default: str, rank: int, call: str) -> list[list[int]]:
    """An attribute such as pad=1_1x2_2: its numbers on each axis."""
    found = re.search(rf"\b{name}=([^\s}}]*)", call)
    axes = found[1].split("x") if found else [default] * rank
    number = r"-?\d{1,18}"
    if not all(re.fullmatch(re.sub(r"\d", lambda _: number, default), axis) for axis in axes):
        raise Unreadable(f"XLA's alarm has no readable {name}")
    return [[int(n) for n in axis.split("_")] for axis in axes]
