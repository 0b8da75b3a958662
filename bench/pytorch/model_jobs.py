"""Jobs that train the benchmark's models."""

import hashlib
import statistics

import gate
import models
import torch
from gate import DEVICE, SMALL, Result


def _on_device(name: str) -> models.Workload:
    workload = models.build(name, SMALL)
    if torch.cuda.is_initialized():
        raise RuntimeError("CUDA was started before this job's turn")
    gate.pause()
    workload.move(DEVICE)
    return workload


def _steady_seconds(workload: models.Workload) -> float:
    """The median of at least 5 steps and 0.3 s, after one that is discarded."""
    workload.step()
    times: list[float] = []
    while len(times) < 5 or sum(times) < 0.3:
        times.append(gate.seconds_of(workload.step))
    return statistics.median(times)


def train(model: str, benchmark: bool = False) -> Result:
    torch.backends.cudnn.benchmark = benchmark
    workload = _on_device(model)
    return {
        "first_s": gate.seconds_of(workload.step),
        "steady_s": _steady_seconds(workload),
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


def varying_lengths() -> Result:
    workload = _on_device("hifigan")
    times = []
    for step in range(12):
        shape = (1, 4 + step, 80) if SMALL else (32, 96 + 3 * step, 80)
        workload.batch = torch.randn(shape, device=DEVICE)
        times.append(gate.seconds_of(workload.step))
    print("steps:", *(f"{seconds:.3f}" for seconds in times), flush=True)
    return {"steps_s": times}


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


if __name__ == "__main__":
    gate.serve(
        {f.__name__: f for f in (train, one_step, varying_lengths, kernel_names, unet_layouts)}
    )
    gate.leave_at_once()
