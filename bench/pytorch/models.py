"""The models that the benchmark trains, with random weights and inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import nn


@dataclass
class Workload:
    """A model and one batch. It is built on the CPU, without a CUDA context."""

    model: nn.Module
    batch: torch.Tensor
    autocast: torch.dtype | None = None
    input_gradient: bool = False
    varying_axis: int = -1
    steps: int = 0

    def __post_init__(self) -> None:
        # The first optimizer imports much of PyTorch, which no step should pay for.
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-4)

    def move(self, device: str, layout: torch.memory_format = torch.preserve_format) -> None:
        self.model.to(device, memory_format=layout)
        self.batch = self.batch.to(device, memory_format=layout)

    def resize(self, size: int, small: bool) -> None:
        """Draws a batch with that size on the axis that varies from step to step."""
        shape = list(self.batch.shape)
        shape[self.varying_axis] = size // 32 if small else size
        self.batch = torch.randn(shape, device=self.batch.device)

    def step(self) -> torch.Tensor:
        """Trains on the batch once, and returns the model's output."""
        self.steps += 1
        self.optimizer.zero_grad()
        batch = self.batch.detach().requires_grad_(self.input_gradient)
        with torch.autocast(batch.device.type, self.autocast, enabled=self.autocast is not None):
            output = self.model(batch)
        output.float().square().mean().backward()
        self.optimizer.step()
        return output.detach()


class UNet3d(nn.Module):
    """Five levels with added skips. Its convolutions are those of unet3d.csv."""

    WIDTHS = (32, 64, 128, 256, 320)

    def __init__(self) -> None:
        super().__init__()

        def convolve(before: int, after: int, stride: int = 1) -> nn.Module:
            conv = nn.Conv3d(before, after, 3, stride, padding=1)
            return nn.Sequential(conv, nn.LeakyReLU(inplace=True))

        self.down = nn.ModuleList(
            nn.Sequential(convolve(a, b, 1 if a == 1 else 2), convolve(b, b))
            for a, b in pairwise((1, *self.WIDTHS))
        )
        rising = list(pairwise(reversed(self.WIDTHS)))
        self.up = nn.ModuleList(nn.ConvTranspose3d(a, b, 2, 2) for a, b in rising)
        self.merge = nn.ModuleList(convolve(b, b) for _, b in rising)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for level in self.down:
            x = level(x)
            skips.append(x)
        for up, merge, skip in zip(self.up, self.merge, reversed(skips[:-1]), strict=True):
            x = merge(up(x) + skip)
        return x


def hifigan(small: bool) -> Workload:
    from transformers import SpeechT5HifiGan, SpeechT5HifiGanConfig

    batch = torch.randn(1, 4, 80) if small else torch.randn(32, 128, 80)
    return Workload(SpeechT5HifiGan(SpeechT5HifiGanConfig()), batch, varying_axis=1)


def positional(small: bool) -> Workload:
    layer = nn.Conv1d(768, 768, 128, padding=64, groups=16)
    if small:
        return Workload(layer, torch.randn(1, 768, 4), input_gradient=True)
    return Workload(layer.half(), torch.randn(44, 768, 49).half(), input_gradient=True)


def _classifier(name: str, small: bool, channels_last: bool = True) -> Workload:
    from torchvision.models import get_model

    batch = torch.randn(2, 3, 32, 32) if small else torch.randn(128, 3, 224, 224)
    workload = Workload(get_model(name), batch, None if small else torch.bfloat16)
    if channels_last:
        workload.move("cpu", torch.channels_last)
    return workload


def resnet50_wide(small: bool) -> Workload:
    """As a detector's backbone sees its images."""
    from torchvision.models import resnet50

    if small:
        return Workload(resnet50(), torch.randn(2, 3, 32, 32))
    return Workload(resnet50(), torch.randn(4, 3, 800, 1088), torch.float16)


def r2plus1d(small: bool) -> Workload:
    """Its convolutions are those of r2plus1d-18.csv."""
    from torchvision.models.video import r2plus1d_18

    if small:
        return Workload(r2plus1d_18(), torch.randn(2, 3, 2, 16, 16))
    return Workload(r2plus1d_18(), torch.randn(16, 3, 16, 112, 112), torch.bfloat16)


def unet3d(small: bool) -> Workload:
    if small:
        return Workload(UNet3d(), torch.randn(1, 1, 16, 16, 16))
    return Workload(UNet3d(), torch.randn(2, 1, 128, 128, 128), torch.float16)


_BUILDERS: dict[str, Callable[[bool], Workload]] = {
    "hifigan": hifigan,
    "positional-1d": positional,
    "resnet50": lambda small: _classifier("resnet50", small),
    "convnext-t": lambda small: _classifier("convnext_tiny", small),
    "unet3d": unet3d,
    "regnety-3.2gf": lambda small: _classifier("regnet_y_3_2gf", small),
    "r2plus1d-18": r2plus1d,
    # These are only in checks.
    "resnet50-wide": resnet50_wide,
    "mobilenet-v2": lambda small: _classifier("mobilenet_v2", small),
    "mobilenet-v2-nchw": lambda small: _classifier("mobilenet_v2", small, channels_last=False),
}


def build(name: str, small: bool) -> Workload:
    """The same weights and batch in every process; `small` is for a CPU."""
    torch.manual_seed(0)
    return _BUILDERS[name](small)
