"""Finds layers in modules, models and logs. torch and onnx are imported only when needed."""

from typing import Any

from tunerd._layer import Layer


def layers(module: Any, /, *inputs: Any, autocast: Any = None, **keywords: Any) -> list[Layer]:
    """The convolutions of one training step of `module(*inputs, **keywords)`.

    The step runs on a copy on the meta device, so it needs neither a GPU nor memory for
    the tensors, and leaves the module as it was. Types and layouts are those of the module
    and the inputs. `autocast` is the dtype of the job's `torch.autocast`, if it has one.

    Each layer comes once, with the passes that run and their count. It comes again only
    for passes with another count. Raises tunerd.Error if the module needs its tensors' values.
    """
    from tunerd._readers import torch_module

    return torch_module.read(module, inputs, keywords, autocast)
