"""Jobs that train the benchmark's models."""

import csv
import hashlib
import statistics
from collections.abc import Callable
from pathlib import Path

import gate
import models
import torch
import tunerd
from convolution import PASSES, Convolution
from gate import DEVICE, SMALL, Result
from tunerd._layer import problem_list


def _on_device(name: str) -> models.Workload:
    workload = models.build(name, SMALL)
    if torch.cuda.is_initialized():
        raise RuntimeError("CUDA was started before this job's turn")
    gate.pause()
    workload.move(DEVICE)
    return workload


def _log_steps(times: list[float]) -> None:
    print("steps in ms:", *(f"{seconds * 1e3:.1f}" for seconds in times), flush=True)


def _steady_seconds(workload: models.Workload) -> float:
    """The median of at least 5 steps and 1 s, after one that is discarded."""
    workload.step()
    times: list[float] = []
    while len(times) < 5 or sum(times) < 1:
        times.append(gate.seconds_of(workload.step))
    _log_steps(times)
    return statistics.median(times)


def train(model: str, benchmark: bool = False) -> Result:
    torch.backends.cudnn.benchmark = benchmark
    workload = _on_device(model)
    return {
        "first_s": gate.seconds_of(workload.step),
        "steady_s": _steady_seconds(workload),
        "steps": workload.steps,
        "peak_bytes": 0 if SMALL else torch.cuda.max_memory_allocated(),
        "gpu": "CPU, small sizes" if SMALL else torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "cudnn": None if SMALL else torch.backends.cudnn.version(),
    }


def one_step(model: str, deterministic: bool = False) -> Result:
    torch.backends.cudnn.deterministic = deterministic
    workload = _on_device(model)
    tensors = [workload.step(), *(p.grad for p in workload.model.parameters())]
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.float().cpu().numpy().tobytes())
    return {"digest": digest.hexdigest(), "nonzero": all(bool(t.any()) for t in tensors)}


def paused_steps(model: str, steps: int) -> Result:
    """The median of the steps after the first two. It pauses after each step."""
    workload = _on_device(model)
    times = []
    for _ in range(steps):
        times.append(gate.seconds_of(workload.step))
        gate.pause()
    _log_steps(times)
    return {"steady_s": statistics.median(times[2:])}


def changing_sizes(model: str, middle: int, new: list[int], rounds: int) -> Result:
    """After a step at `middle`, times a step at each new size, and then more rounds of them.

    It pauses after each step.
    """
    workload = _on_device(model)
    times = []
    for size in [middle, *new * (1 + rounds)]:
        workload.resize(size, SMALL)
        times.append(gate.seconds_of(workload.step))
        gate.pause()
    _log_steps(times)
    return {"first": times[1 : 1 + len(new)], "later": times[1 + len(new) :]}


def _problem_list(workload: models.Workload) -> str:
    return problem_list(tunerd.layers(workload.model, workload.batch, autocast=workload.autocast))


def layer_errors(model: str, size: int) -> Result:
    """Compares each of the model's layers at that size with f64, on random tensors.

    A whole model's gradients would not do: in a deep one, any two kernels' roundings grow apart.
    """
    workload = models.build(model, SMALL)
    workload.resize(size, SMALL)
    rows = list(csv.DictReader(_problem_list(workload).splitlines()))
    gate.pause()
    errors: dict[str, float] = {}
    for row in rows:
        layer = Convolution(row)
        passes = PASSES if row["pass"] == "all" else row["pass"].split()
        errors |= layer.errors({pass_: layer.run(pass_) for pass_ in passes})
    return errors


def list_layers(model: str, file: str) -> Result:
    Path(file).write_text(_problem_list(models.build(model, SMALL)))
    return {}


def kernel_names() -> Result:
    """The kernels of a HiFi-GAN step with TF32 allowed, and then without."""
    workload = _on_device("hifigan")
    kinds = torch.profiler.ProfilerActivity
    names = {}
    for tf32 in (True, False):
        torch.backends.cudnn.allow_tf32 = tf32
        if not tf32:
            gate.mark()
        with torch.profiler.profile(activities=[kinds.CPU if SMALL else kinds.CUDA]) as profile:
            gate.seconds_of(workload.step)
        names["on" if tf32 else "off"] = sorted({event.name for event in profile.events()})
    return names


def unet_layouts() -> Result:
    workload = _on_device("unet3d")
    first = _steady_seconds(workload)
    workload.move(DEVICE, torch.channels_last_3d)
    return {"channels_first_s": first, "channels_last_s": _steady_seconds(workload)}


JOBS: tuple[Callable[..., Result], ...] = (
    train,
    one_step,
    paused_steps,
    changing_sizes,
    layer_errors,
    list_layers,
    kernel_names,
    unet_layouts,
)

if __name__ == "__main__":
    gate.serve({job.__name__: job for job in JOBS})
    gate.leave_at_once()
