"""Jobs that run the passes of a problem list's layers, one layer after another."""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gate
import torch
from convolution import PASSES, Convolution, Tensors
from gate import DEVICE, SMALL, Result
from problem_lists import Row

Step = Callable[[], list[Tensors]]

# No GPU's clock is faster, so a spin lasts at least as long as it should.
_CYCLES_A_SECOND = 3e9


def _convolutions(rows: list[Row]) -> Iterator[Convolution]:
    gate.pause()
    for row in rows:
        yield Convolution(row)


def _gpu_microseconds(call: Callable[[], object]) -> float:
    """The median of nine samples. A spinning kernel keeps the host's time out of each."""
    call()
    whole_s = gate.seconds_of(call)
    if SMALL:
        return whole_s * 1e6
    runs = max(1, min(10, int(2e-3 / whole_s)))
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    host_s = runs * whole_s
    samples = []
    for _ in range(9):
        torch.cuda._sleep(int((host_s + 1e-3) * _CYCLES_A_SECOND))
        began = time.perf_counter()
        start.record()
        for _ in range(runs):
            call()
        end.record()
        host_s = time.perf_counter() - began
        end.synchronize()
        samples.append(float(start.elapsed_time(end)) * 1e3 / runs)
    return statistics.median(samples)


def times(rows: list[Row], benchmark: bool = False) -> Result:
    torch.backends.cudnn.benchmark = benchmark
    return {
        f"{layer.name} {pass_}": _gpu_microseconds(partial(layer.run, pass_))
        for layer in _convolutions(rows)
        for pass_ in PASSES
    }


def _watched(step: Step) -> tuple[list[Tensors], int]:
    """The results of a step, and how many of tunerd's copy kernels it ran."""
    kinds = torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[kinds.CPU if SMALL else kinds.CUDA]) as profile:
        results = step()
        gate.synchronize()
    return results, sum(event.name.startswith("tunerd_") for event in profile.events())


def _digest(tensor: torch.Tensor) -> int:
    """The sum of each 16 bits times an odd number that depends on their place, modulo 2^64."""
    bits = tensor.contiguous().view(-1).view(torch.int16)
    factors = torch.arange(1, 2 * len(bits), 2, device=DEVICE).mul_(0x1E3779B97F4A7C15)
    return int(factors.mul_(bits).sum())


def digests(rows: list[Row]) -> Result:
    torch.backends.cudnn.deterministic = True
    return {
        f"{layer.name} {pass_}": _digest(layer.run(pass_))
        for layer in _convolutions(rows)
        for pass_ in PASSES
    }


def _plain(layer: Convolution) -> Step:
    return lambda: [layer.run_all()]


def _trained(layer: Convolution, forward: Callable[..., torch.Tensor], dtype: torch.dtype) -> Step:
    def step() -> list[Tensors]:
        x, w = (tensor.detach().to(dtype).requires_grad_() for tensor in (layer.x, layer.w))
        y = forward(x, w)
        dx, dw = torch.autograd.grad(y, (x, w), layer.dy)
        return [{"fwd": y.detach(), "dgrad": dx, "wgrad": dw}]

    return step


def _autocast(layer: Convolution) -> Step:
    return _trained(layer, torch.autocast(DEVICE, layer.x.dtype)(layer.forward), torch.float32)


def _compiled(layer: Convolution) -> Step:
    torch.compiler.reset()  # Or the next layer's sizes would be compiled as variables.
    return _trained(layer, torch.compile(layer.forward), layer.x.dtype)


def _captured(layer: Convolution) -> Step:
    """Each replay has new data."""
    stream = torch.cuda.Stream()
    gate.synchronize()
    with torch.cuda.stream(stream):
        layer.run_all()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        results = layer.run_all()

    def replay() -> list[Tensors]:
        layer.draw_again()
        graph.replay()
        return [results]

    return replay


def _threaded(layer: Convolution) -> Step:
    """Each thread builds its own plans, and runs them on two streams in turn."""

    def work(_: int) -> list[Tensors]:
        results = []
        for _ in range(2):
            with torch.cuda.stream(None if SMALL else torch.cuda.Stream()):
                results.append(layer.run_all())
        return results

    def step() -> list[Tensors]:
        gate.synchronize()
        with ThreadPoolExecutor(3) as threads:
            return [run for runs in threads.map(work, range(3)) for run in runs]

    return step


_WAYS = {
    "plain": _plain,
    "autocast": _autocast,
    "compile": _compiled,
    "graph-capture": _captured,
    "threads": _threaded,
}


def elements(rows: list[Row], way: str = "plain", **settings: bool) -> Result:
    """Compares every element with f64. `settings` are those of torch.backends.cudnn."""
    for name, value in settings.items():
        setattr(torch.backends.cudnn, name, value)
    errors: dict[str, float] = {}
    copies = 0
    for layer in _convolutions(rows):
        step = _WAYS[way](layer)
        step()  # What cudnn.benchmark tries is not what it then runs.
        results, kernels = _watched(step)
        errors |= layer.errors(*results)
        copies += kernels
    return {"errors": errors, "copies": copies}


if __name__ == "__main__":
    gate.serve({job.__name__: job for job in (times, digests, elements)})
    gate.leave_at_once()
