"""One layer with random tensors: its passes as PyTorch runs them, and their errors."""

import math

import torch
from gate import DEVICE, SMALL
from problem_lists import Row, sizes

PASSES = ("fwd", "dgrad", "wgrad")
Tensors = dict[str, torch.Tensor]  # The result of each pass.

_TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
_ROUNDOFF = {"f16": 2.0**-11, "bf16": 2.0**-8, "f32": 2.0**-24}


def _tolerance(dtype: str, terms: float) -> float:
    """That of tuner/verify/tolerance.cc for a tensor-core kernel that splits its sum.

    A job cannot see its kernel's notes. Transforms get only the allowance that they have in f32.
    """
    rounding = _ROUNDOFF[dtype] + 128 * _ROUNDOFF["f32"]
    if dtype == "f32" and torch.backends.cudnn.allow_tf32:
        rounding += 2 * _ROUNDOFF["f16"]
    summing = _ROUNDOFF["f32"] * (math.sqrt(terms) + terms / 8)
    summing += _ROUNDOFF[dtype] * math.sqrt(min(terms, 16))
    return min(8 * (rounding + summing), 0.25)


class Convolution:
    """x, w and the gradient of y. They are the same in every process."""

    def __init__(self, row: Row) -> None:
        self.name, self.dtype = row["name"], row["dtype"]
        batch, channels, *lengths = sizes(row["input"])
        kernel, stride, padding, dilation = (
            sizes(row[column]) for column in ("kernel", "stride", "padding", "dilation")
        )
        if SMALL:
            axes = zip(lengths, kernel, dilation, strict=True)
            batch, lengths = 1, [min(length, taps * step + 2) for length, taps, step in axes]
        extra = sizes(row["output_padding"]) if row.get("output_padding") else [0] * len(lengths)
        groups, out_channels = int(row["groups"]), int(row["out_channels"])
        self._transposed = row.get("transposed") == "true"
        self._geometry = (stride, padding, dilation, self._transposed, extra, groups)
        self._channels_last = row["layout"] == "nhwc"
        self._random = torch.Generator(DEVICE).manual_seed(0)
        first, second = (channels, out_channels) if self._transposed else (out_channels, channels)
        self.x = self._tensor(batch, channels, *lengths)
        self.w = self._tensor(first, second // groups, *kernel)
        self.dy = self._tensor(*self.forward(self.x.to("meta"), self.w.to("meta")).shape)

    def _tensor(self, *shape: int) -> torch.Tensor:
        tensor = torch.randn(shape, generator=self._random, device=DEVICE, dtype=_TYPES[self.dtype])
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1) if self._channels_last else tensor

    def draw_again(self) -> None:
        for tensor in (self.x, self.w, self.dy):
            tensor.normal_(generator=self._random)

    def forward(self, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        stride, padding, dilation, transposed, extra, groups = self._geometry
        if transposed:
            return torch.convolution(x, w, None, stride, padding, dilation, True, extra, groups)
        convolve = (torch.conv1d, torch.conv2d, torch.conv3d)[len(stride) - 1]
        return convolve(x, w, None, stride, padding, dilation, groups)

    def run(self, pass_: str) -> torch.Tensor:
        return self._run(pass_, self.x, self.w, self.dy)

    def run_all(self) -> Tensors:
        return {pass_: self.run(pass_) for pass_ in PASSES}

    def _run(self, pass_: str, x: torch.Tensor, w: torch.Tensor, dy: torch.Tensor) -> torch.Tensor:
        if pass_ == "fwd":
            return self.forward(x, w)
        wanted = [pass_ == "dgrad", pass_ == "wgrad", False]
        gradients = torch.ops.aten.convolution_backward(dy, x, w, None, *self._geometry, wanted)
        return gradients[wanted.index(True)]

    def errors(self, *runs: Tensors) -> dict[str, float]:
        """Each pass's worst element in any of the runs, as a share of the tolerance."""
        exact_inputs = [tensor.double().contiguous() for tensor in (self.x, self.w, self.dy)]
        products = (self.x if self._transposed else self.dy).numel() * self.w[0].numel()
        errors = {}
        for pass_ in runs[0]:
            # PyTorch's own kernels, which owe nothing to cuDNN or tunerd.
            torch.backends.cudnn.enabled = False
            exact = self._run(pass_, *exact_inputs)
            torch.backends.cudnn.enabled = True
            summed = int(exact.count_nonzero())  # A stride can leave inputs without a gradient.
            allowed = _tolerance(self.dtype, products / summed) * exact.norm() / math.sqrt(summed)
            worst = torch.stack([(run[pass_] - exact).abs_().max() for run in runs]).max()
            errors[f"{self.name} {pass_}"] = float((worst / allowed).nan_to_num(torch.inf))
        return errors
