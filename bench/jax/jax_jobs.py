"""JAX jobs that know nothing of tunerd: jax_jobs.py {train,layers} [--small]

Each prints its result as one line of JSON. --small shrinks the inputs, for a CPU.
"""

import functools
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import problem_lists
from problem_lists import sizes

SMALL = "--small" in sys.argv
DTYPES = {"f16": jnp.float16, "bf16": jnp.bfloat16, "f32": jnp.float32}
# The residual blocks, as (input channels, output channels, stride).
BLOCKS = [(64, 64, 2), (64, 64, 1), (64, 128, 2), (128, 128, 1), (128, 256, 2), (256, 256, 1)]
BLOCKS += [(256, 512, 2), (512, 512, 1)]


def normal(shape: tuple[int, ...], dtype: Any = jnp.float32, scale: float = 1) -> Any:
    """The same in every process. It is drawn on the host, as JAX would compile each shape."""
    numbers = scale * np.random.default_rng(shape).standard_normal(1_000_003)
    return jax.device_put(np.resize(numbers.astype(dtype), shape))


def seconds_per_call(function: Callable[[], Any], calls: int) -> float:
    """The median of five rounds. A round queues its calls, which hides the host's time."""
    rounds = []
    for _ in range(1 if SMALL else 5):
        start = time.perf_counter()
        for _ in range(1 if SMALL else calls):
            result = function()
        jax.block_until_ready(result)
        rounds.append((time.perf_counter() - start) / (1 if SMALL else calls))
    return statistics.median(rounds)


def train() -> dict[str, Any]:
    """A step of a ResNet in f32. It is smooth, so that rounding stays small in its gradients."""

    def new_filter(size: int, inputs: int, outputs: int) -> Any:
        return normal((size, size, inputs, outputs), scale=1 / (size * inputs**0.5))

    def convolve(x: Any, w: Any, stride: int = 1) -> Any:
        padding = [(w.shape[0] // 2,) * 2] * 2
        y = jax.lax.conv_general_dilated(
            x, w, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        return jax.nn.standardize(y, axis=(0, 1, 2))

    def loss_of(filters: Any, images: Any, labels: Any) -> Any:
        stem, *blocks = filters
        x = jax.nn.silu(convolve(images, stem, 2))
        for (first, second, shortcut), (_, _, stride) in zip(blocks, BLOCKS, strict=True):
            y = convolve(jax.nn.silu(convolve(x, first, stride)), second)
            x = jax.nn.silu(y + convolve(x, shortcut, stride))
        return -(jax.nn.log_softmax(x.mean(axis=(1, 2))) * labels).sum(axis=1).mean()

    def update(filters: Any, images: Any, labels: Any) -> Any:
        gradients = jax.grad(loss_of)(filters, images, labels)
        return jax.tree.map(lambda w, g: w - 0.1 * g, filters, gradients), gradients

    step = jax.jit(update)
    filters = [new_filter(7, 3, 64)]
    filters += [
        (new_filter(3, i, o), new_filter(3, o, o), new_filter(1, i, o)) for i, o, _ in BLOCKS
    ]
    batch, side = (4, 64) if SMALL else (128, 224)
    images = normal((batch, side, side, 3))
    labels = jax.device_put(np.eye(batch, BLOCKS[-1][1], dtype=np.float32))
    jax.block_until_ready((filters, images, labels))

    start = time.perf_counter()
    _, gradients = jax.block_until_ready(step(filters, images, labels))
    return {
        "first_step_s": time.perf_counter() - start,
        "step_s": seconds_per_call(lambda: step(filters, images, labels), 10),
        # A thousand elements or so of each filter's gradient.
        "gradients": [
            np.ravel(np.asarray(g))[:: g.size // 1000 | 1].tolist()
            for g in jax.tree.leaves(gradients)
        ],
    }


def time_passes(row: problem_lists.Row) -> dict[str, float]:
    batch, channels, *extent = sizes(row["input"])
    if SMALL:
        batch, extent = 1, [min(each, 16) for each in extent]
    groups, outputs, axes = int(row["groups"]), int(row["out_channels"]), "DHW"[-len(extent) :]
    if row["layout"] == "nhwc":
        tensor, filter_ = f"N{axes}C", f"O{axes}I"
        shapes = (batch, *extent, channels), (outputs, *sizes(row["kernel"]), channels // groups)
    else:
        tensor, filter_ = f"NC{axes}", f"OI{axes}"
        shapes = (batch, channels, *extent), (outputs, channels // groups, *sizes(row["kernel"]))
    x, w = (normal(each, DTYPES[row["dtype"]]) for each in shapes)
    convolve = functools.partial(
        jax.lax.conv_general_dilated,
        window_strides=sizes(row["stride"]),
        padding=[(each, each) for each in sizes(row["padding"])],
        rhs_dilation=sizes(row["dilation"]),
        dimension_numbers=(tensor, filter_, tensor),
        feature_group_count=groups,
    )
    # XLA drops the forward pass from a gradient, which does not need its result.
    passes = {
        "fwd": jax.jit(lambda x, w, y: convolve(x, w)),
        "dgrad": jax.jit(lambda x, w, y: jax.vjp(convolve, x, w)[1](y)[0]),
        "wgrad": jax.jit(lambda x, w, y: jax.vjp(convolve, x, w)[1](y)[1]),
    }
    y = passes["fwd"](x, w, None)
    times = {}
    for name, function in passes.items():
        call = functools.partial(function, x, w, None if name == "fwd" else y)
        jax.block_until_ready(call())
        times[f"{row['name']} {name}"] = seconds_per_call(call, 20)
    return times


def layers() -> dict[str, Any]:
    """The seconds of each pass of layers.csv, with whatever XLA adds around the convolution."""
    rows = problem_lists.read("layers")
    return {case: seconds for row in rows for case, seconds in time_passes(row).items()}


if __name__ == "__main__":
    print(json.dumps({"train": train, "layers": layers}[sys.argv[1]]()))
