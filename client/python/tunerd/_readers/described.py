"""A convolution as a log describes it, and its conversion to a Layer."""

from collections.abc import Sequence
from dataclasses import dataclass

from tunerd._layer import DataType, Layer, Pass
from tunerd._readers.tally import Unreadable


@dataclass(frozen=True, kw_only=True)
class Described:
    """The tensors are those of the forward pass, with channels before the spatial sizes."""

    dtype: DataType
    channels_last: bool
    x: Sequence[int]
    w: Sequence[int]
    y: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int
    passes: Sequence[Pass]
    mirrored: bool = False

    def to_layer(self) -> Layer:
        """A log says more than is needed, and a damaged one is caught by that."""
        rank = len(self.x) - 2
        if not 1 <= rank <= 3:
            raise Unreadable(f"it has {rank} spatial dimensions, and tunerd tunes one to three")
        axes = (self.x[2:], self.w[2:], self.y[2:], self.stride, self.padding, self.dilation)
        if not (
            all(len(values) == rank for values in axes)
            and min(*self.x, *self.w, *self.y, *self.stride, *self.dilation, self.groups) > 0
            and (self.x[0], self.x[1], self.w[0]) == (self.y[0], self.w[1] * self.groups, self.y[1])
            and self.w[0] % self.groups == 0
            and all(
                padding >= 0 and y == (x + 2 * padding - dilation * (w - 1) - 1) // stride + 1
                for x, w, y, stride, padding, dilation in zip(*axes, strict=True)
            )
        ):
            raise Unreadable(
                f"input {list(self.x)} and weight {list(self.w)} do not give output "
                f"{list(self.y)} with its stride, padding, dilation and groups"
            )
        return Layer(
            dtype=self.dtype,
            layout="nhwc" if self.channels_last else "nchw",
            input=tuple(self.x),
            out_channels=self.w[0],
            kernel=tuple(self.w[2:]),
            stride=tuple(self.stride),
            padding=tuple(self.padding),
            dilation=tuple(self.dilation),
            groups=self.groups,
            mode="convolution" if self.mirrored else None,
        )
