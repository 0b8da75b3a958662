"""Runs a training step of a PyTorch module on the meta device, and notes its convolutions."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch._prims_common import suggest_memory_format
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tunerd._layer import DataType, Layer, Pass
from tunerd._programs import Error
from tunerd._readers.tally import Tally

_TYPES: dict[torch.dtype, DataType] = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
_aten = torch.ops.aten


def read(
    module: torch.nn.Module,
    inputs: Sequence[Any],
    keywords: Mapping[str, Any],
    autocast: torch.dtype | None,
) -> list[Layer]:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise TypeError("TorchScript has no copy on the meta device; give the module before it")
    if autocast not in (None, torch.float16, torch.bfloat16):
        raise ValueError(f"autocast must be torch.float16 or torch.bfloat16, not {autocast!r}")
    if autocast is None and torch.is_autocast_enabled("cuda"):
        autocast = torch.get_autocast_dtype("cuda")
    recorder = _Recorder(autocast)
    module = _meta_copy(getattr(module, "_orig_mod", module))  # Without torch.compile.
    for name, part in module.named_modules():
        part.register_forward_pre_hook(partial(recorder.enter_module, name))
        part.register_forward_hook(recorder.leave_module)
    inputs, keywords = tree_map_only(torch.Tensor, _to_meta, (inputs, keywords))
    try:
        with torch.random.fork_rng(devices=[]), recorder:
            trained = [t for t in _tensors_in(module(*inputs, **keywords), {}) if t.requires_grad]
            if trained:
                torch.autograd.backward(trained, [torch.empty_like(t) for t in trained])
    except (RuntimeError, TypeError) as error:
        if "meta" not in str(error).lower():
            raise
        raise Error(
            f"the module does not run on the meta device, where tensors have no values ({error}); "
            "get its layers from `tunerctl run --save-shapes FILE` instead"
        ) from error
    return recorder.tally.layers()


def _tensors_in(value: object, seen: dict[int, object]) -> Iterator[torch.Tensor]:
    """Also those in the attributes of objects, such as a dataclass or a distribution."""
    for leaf in tree_leaves(value):
        if id(leaf) in seen:
            continue
        seen[id(leaf)] = leaf
        if isinstance(leaf, torch.Tensor):
            yield leaf
        elif dataclasses.is_dataclass(leaf):
            fields = [getattr(leaf, field.name, None) for field in dataclasses.fields(leaf)]
            yield from _tensors_in(fields, seen)
        elif not callable(leaf):
            yield from _tensors_in(getattr(leaf, "__dict__", {}), seen)


def _to_meta(tensor: torch.Tensor) -> torch.Tensor:
    if torch.nn.parameter.is_lazy(tensor):
        return type(tensor)(tensor.requires_grad, "meta", tensor.dtype)
    meta = tensor.detach().to("meta").requires_grad_(tensor.requires_grad)
    is_parameter = isinstance(tensor, torch.nn.Parameter)
    return torch.nn.Parameter(meta, tensor.requires_grad) if is_parameter else meta


def _meta_copy(module: torch.nn.Module) -> torch.nn.Module:
    attributes = (value for part in module.modules() for value in vars(part).values())
    # deepcopy takes what its memo holds for the copies, and so copies no weight.
    memo = {
        id(value): _to_meta(value)
        for value in chain(module.parameters(), module.buffers(), attributes)
        if isinstance(value, torch.Tensor)
    }
    return copy.deepcopy(module, memo)


def _memory_format(x: torch.Tensor, weight: torch.Tensor) -> torch.memory_format:
    """As PyTorch chooses for cuDNN: channels last if either tensor is, except in f64."""
    formats = {suggest_memory_format(x), suggest_memory_format(weight)} - {torch.contiguous_format}
    return formats.pop() if formats and weight.dtype != torch.float64 else torch.contiguous_format


class _Recorder(TorchDispatchMode):
    """Sees each operator below autograd, where a backward call says which gradients it needs."""

    def __init__(self, autocast: torch.dtype | None) -> None:
        super().__init__()
        self.tally = Tally()
        self._autocast = autocast
        self._names = [""]

    def enter_module(self, name: str, *_: object) -> None:
        self._names.append(name)

    def leave_module(self, *_: object) -> None:
        self._names.pop()

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Autograd would have turned conv2d and its like into one operator by now.
        if torch.is_inference_mode_enabled():
            with self:
                result = operator.decompose(*args, **(kwargs or {}))
            if result is not NotImplemented:
                return result
        # The module may make tensors on the CPU. They keep their values until they meet ours.
        if any(isinstance(t, torch.Tensor) and t.is_meta for t in tree_leaves((args, kwargs))):
            args, kwargs = tree_map_only(torch.Tensor, lambda t: t.to("meta"), (args, kwargs))
        result = operator(*args, **(kwargs or {}))
        if operator is _aten.convolution.default:
            x, weight = args[:2]
            self._note(x, weight, args[3:9], ["fwd"])
            return result.contiguous(memory_format=_memory_format(x, weight))
        if operator is _aten.convolution_backward.default:
            gradients: tuple[Pass, ...] = ("dgrad", "wgrad")
            passes = [p for p, needed in zip(gradients, args[10], strict=False) if needed]
            self._note(args[1], args[2], args[4:10], passes)
        return result

    def _note(
        self, x: torch.Tensor, weight: torch.Tensor, geometry: Sequence[Any], passes: list[Pass]
    ) -> None:
        stride, padding, dilation, transposed, output_padding, groups = geometry
        if weight.dtype not in _TYPES or x.numel() == 0:
            return  # PyTorch does not give these to cuDNN.

        def on_each_axis(values: Sequence[int]) -> tuple[int, ...]:
            return tuple(values) * int((x.dim() - 2) / len(values))

        is_cast = self._autocast is not None and weight.dtype != torch.float64
        layer = Layer(
            dtype=_TYPES[self._autocast if is_cast else weight.dtype],
            layout="nchw" if _memory_format(x, weight) == torch.contiguous_format else "nhwc",
            input=tuple(x.shape),
            out_channels=weight.shape[1] * groups if transposed else weight.shape[0],
            kernel=tuple(weight.shape[2:]),
            stride=on_each_axis(stride),
            padding=on_each_axis(padding),
            dilation=on_each_axis(dilation),
            groups=groups,
            transposed=transposed or None,
            output_padding=on_each_axis(output_padding) if any(output_padding) else None,
        )
        self.tally.add(layer, self._names[-1], passes)
