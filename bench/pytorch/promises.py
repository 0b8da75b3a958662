"""What tunerd promises a PyTorch job, with one check for each promise."""

import re
import signal
import socket
import statistics
import subprocess
import time
from functools import partial

import problem_lists
from check import (
    RUN_WITHOUT_SWEEPS,
    Check,
    Finding,
    Findings,
    TakeGpu,
    only_hits,
    run_alone,
    run_with,
)
from harness import RUN, Outcome, Site

# For a job whose new sizes must reach the daemon, and miss.
RUN_EXACT = run_with("--exact-sizes")
HIFIGAN = problem_lists.read("hifigan")
# Of a tensor's norm: four roundings of the type, or for f32 those of a long sum.
TOLERANCE = {"f32": 1e-4, "tf32": 4 * 2**-10, "f16": 4 * 2**-10, "bf16": 4 * 2**-7}
TF32_KERNEL = re.compile("tf32|tensorop|s1688", re.IGNORECASE)


def _answered(outcome: Outcome) -> int:
    return outcome.served("cache") + outcome.served("swept")


def _trained_well(outcome: Outcome, dtype: str = "tf32") -> Finding:
    error, answered, warnings = outcome.result["error"], _answered(outcome), outcome.warnings()
    return (
        error <= TOLERANCE[dtype] and answered > 0 and warnings == 0,
        f"gradient error {error:.1e}, {answered} answers, {warnings} warnings",
        f"at most {TOLERANCE[dtype]:.1e}, some answers, no warning",
    )


def trains(function: str, dtype: str, site: Site, take_gpu: TakeGpu) -> Finding:
    job = site.start(f"layer_jobs.{function}", environment={"TORCHINDUCTOR_COMPILE_THREADS": "1"})
    take_gpu()
    return _trained_well(job.run(), dtype)


def enable(site: Site, take_gpu: TakeGpu) -> Finding:
    job = site.start("enabled_job.plain", ())
    take_gpu()
    outcome = job.run()
    passed, figure, bound = _trained_well(outcome)
    sweeps = outcome.counts()["sweeps"]
    return passed and sweeps > 0, f"{figure}, {sweeps} sweeps in the summary", f"{bound}, a summary"


def torchrun(site: Site, take_gpu: TakeGpu) -> Finding:
    take_gpu()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    job = site.start("layer_jobs.distributed", RUN, {"GLOO_SOCKET_IFNAME": "lo"}, launcher)
    return _trained_well(job.finish())


def graph_capture(site: Site, take_gpu: TakeGpu) -> Finding:
    job = site.start("layer_jobs.graph_capture", RUN_EXACT)
    take_gpu()
    outcome = job.run()
    passed, figure, bound = _trained_well(outcome)
    waits, misses = (outcome.after_mark().served(source) for source in ("swept", "heuristic"))
    figure += f"; in the capture {misses} misses, {waits} waits"
    return passed and misses > 0 and waits == 0, figure, f"{bound}; misses without a wait"


def agreement(site: Site, take_gpu: TakeGpu) -> Finding:
    file = str(site.folder / "tensors.pt")
    jobs = [site.start("layer_jobs.zoo", p, file=file) for p in ((), RUN, RUN_WITHOUT_SWEEPS)]
    take_gpu()
    _, cold, warm = (job.run() for job in jobs)
    errors = {dtype: max(cold.result[dtype], warm.result[dtype]) for dtype in TOLERANCE}
    return (
        all(errors[d] <= TOLERANCE[d] for d in errors) and warm.served("cache") > 0,
        ", ".join(f"{d} {e:.1e}" for d, e in errors.items()) + f", {warm.served('cache')} hits",
        "at most " + ", ".join(f"{bound:.1e}" for bound in TOLERANCE.values()) + ", some hits",
    )


def deterministic(site: Site, take_gpu: TakeGpu) -> Finding:
    start = partial(site.start, "model_jobs.one_step", RUN_WITHOUT_SWEEPS)
    jobs = [start(model="hifigan", deterministic=True) for _ in range(2)]
    take_gpu()
    a, b = (job.run() for job in jobs)
    hits = min(a.served("cache"), b.served("cache"))
    return (
        a.result == b.result and a.result["nonzero"] and hits > 0,
        f"digests {a.result['digest'][:12]} and {b.result['digest'][:12]}, {hits} hits, "
        + ("no tensor all zero" if a.result["nonzero"] else "a tensor all zero"),
        "equal, some hits",
    )


def no_tf32(site: Site, take_gpu: TakeGpu) -> Finding:
    job = site.start("model_jobs.kernel_names", RUN_WITHOUT_SWEEPS)
    take_gpu()
    outcome = job.run().after_mark()
    on, off = (list(filter(TF32_KERNEL.search, outcome.result[key])) for key in ("on", "off"))
    hits = outcome.served("cache")
    return (
        not off and bool(on) and hits > 0,
        f"{len(off)} TF32 kernels {off[:2]} and {hits} hits with it off, {len(on)} with it on",
        "none and some hits with it off, some with it on",
    )


def tuned_ahead(site: Site, take_gpu: TakeGpu) -> Finding:
    job = site.start("model_jobs.one_step", RUN_WITHOUT_SWEEPS, model="hifigan")
    take_gpu()
    outcome = job.run()
    hits, misses = outcome.served("cache"), outcome.served("heuristic")
    return hits > 0 and misses == 0, f"{hits} hits, {misses} misses", "some hits, no miss"


def frozen(site: Site, take_gpu: TakeGpu) -> Finding:
    file = str(site.folder / "kernels.jsonl")
    site.tunerctl("export", file, "--db", str(site.folder / "cache.db"))
    run = run_with("--frozen", file)
    job = site.start("model_jobs.one_step", run, model="hifigan")
    take_gpu()
    counts, daemons = job.run().counts(), site.stop_daemon()
    passed = counts["hits"] > 0 and counts["misses"] == daemons == 0
    return passed, f"{counts}, {daemons} daemons", "some hits, no miss, no daemon"


def legacy(site: Site, take_gpu: TakeGpu) -> Finding:
    variables = {"TORCH_CUDNN_V8_API_DISABLED": "1"}
    start = partial(site.start, "layer_jobs.plain", environment=variables)
    jobs = [start(RUN), *(start(RUN_WITHOUT_SWEEPS, benchmark=on) for on in (False, True))]
    take_gpu()
    outcomes = [job.run() for job in jobs]
    hits = [warm.served("cache") for warm in outcomes[1:]]
    misses = sum(warm.served("heuristic") for warm in outcomes[1:])
    apis = {row["api"] for row in site.tunerctl("dump")} if min(hits) else set()
    error = max(outcome.result["error"] for outcome in outcomes)
    return (
        apis == {"legacy"} and misses == 0 and error <= TOLERANCE["tf32"],
        f"{hits} hits with benchmark off and on, {misses} misses, {apis}, error {error:.1e}",
        f"legacy hits in both, no miss, at most {TOLERANCE['tf32']:.1e}",
    )


def daemon_killed(site: Site, take_gpu: TakeGpu) -> Finding:
    job = site.start("layer_jobs.interrupted", RUN_EXACT)
    take_gpu()
    job.resume()
    job.await_pause()
    killed = site.stop_daemon(signal.SIGKILL)
    outcome = job.run()
    error, warnings = outcome.result["error"], outcome.after_mark().warnings()
    return (
        killed == 1 and warnings == 1 and error <= TOLERANCE["tf32"],
        f"{killed} killed, {warnings} warnings, gradient error {error:.1e}",
        f"one killed, one warning, at most {TOLERANCE['tf32']:.1e}",
    )


def no_convolution(site: Site, take_gpu: TakeGpu) -> Finding:
    jobs = [site.start("layer_jobs.no_convolution", prefix) for prefix in ((), RUN)]
    take_gpu()
    bare, ours = (job.run().result for job in jobs)
    expected = bare | {"libraries": ["libtunerd_preload"]}
    daemons = site.stop_daemon()
    return ours == expected and daemons == 0, f"{ours}, {daemons} daemons", f"{expected}, none"


def absent_daemon(site: Site, take_gpu: TakeGpu) -> Finding:
    """Adds what loading the library costs to what the first convolutions lose."""
    run = run_with("--socket", str(site.folder / "absent"))
    jobs = [site.start("layer_jobs.first_convolutions", prefix) for prefix in ((), run) * 3]
    take_gpu()
    outcomes = [job.run() for job in jobs]
    bare, ours = (statistics.median(o.result["seconds"] for o in outcomes[i::2]) for i in (0, 1))
    warned = all(o.after_mark().warnings() == 1 for o in outcomes[1::2])
    preload = subprocess.check_output(
        [*run, "printenv", "LD_PRELOAD"], env=site.environment, stderr=subprocess.DEVNULL, text=True
    )

    def start_up(library: str) -> float:
        start = time.perf_counter()
        subprocess.run(["true"], env=site.environment | {"LD_PRELOAD": library}, check=True)
        return time.perf_counter() - start

    load = statistics.median(start_up(preload.strip()) - start_up("") for _ in range(15))
    return (
        load + ours - bare < 0.010 and warned,
        f"{load * 1e3:.1f} ms to load, convolutions {ours * 1e3:.1f} ms for {bare * 1e3:.1f}, "
        + ("one warning" if warned else "not one warning"),
        "under 10 ms lost, one warning",
    )


def growing_memory(site: Site, take_gpu: TakeGpu) -> Finding:
    file = str(site.folder / "sizes.pt")
    jobs = [site.start("layer_jobs.growing_memory", prefix, file=file) for prefix in ((), RUN)]
    take_gpu()
    bare, ours = (run_alone(site, job) for job in jobs)
    free = bare.result["free_bytes"]
    return (
        free <= 301e6 and ours.counts()["sweeps"] > 0,  # The driver allocates in whole pages.
        f"finished; {free / 1e6:.0f} MB free without tunerd, "
        f"{ours.result['free_bytes'] / 1e6:.0f} MB with it; {ours.counts()}",
        "finishes at 300 MB, some sweeps",
    )


def channels_last(site: Site, take_gpu: TakeGpu) -> Finding:
    job = site.start("model_jobs.unet_layouts", ())
    take_gpu()
    first, last = job.run().result.values()
    return (
        last < first,
        f"{last * 1e3:.1f} ms, {last / first:.2f}x of {first * 1e3:.1f}",
        "under 1x",
    )


def depthwise(site: Site, take_gpu: TakeGpu) -> Finding:
    """MobileNetV2's depthwise layers bypass cuDNN, and so tunerd, unless they are channels last."""
    modes = (("mobilenet-v2-nchw", ()), ("mobilenet-v2", ()), ("mobilenet-v2", RUN))
    jobs = [site.start("model_jobs.train", prefix, model=model) for model, prefix in modes]
    take_gpu()
    outcomes = [run_alone(site, job) for job in jobs]
    first, last, ours = (outcome.result["steady_s"] * 1e3 for outcome in outcomes)
    counts = outcomes[-1].counts()
    return (
        ours < first and counts["sweeps"] > 0,
        f"channels last with tunerd {ours:.1f} ms, {ours / first:.2f}x of {first:.1f} ms for "
        f"channels first; channels last alone {last:.1f} ms; {counts}",
        "under 1x, some sweeps",
    )


def layers(site: Site, take_gpu: TakeGpu) -> Findings:
    """Compares tunerd.layers with what ResNet-50 asks for on the GPU."""
    listed, saved = (str(site.folder / name) for name in ("listed.csv", "saved.csv"))
    lister = site.start("model_jobs.list_layers", (), model="resnet50", file=listed)
    saving = run_with("--on-miss", "skip", "--exact-sizes", "--save-shapes", saved)
    job = site.start("model_jobs.one_step", saving, model="resnet50")
    lister.finish()
    take_gpu()
    site.tunerctl("tune", listed)
    outcome = job.run()
    ours, theirs = (
        {str(row | {"name": None, "count": None}) for row in site.tunerctl("tune", "--dry-run", f)}
        for f in (listed, saved)
    )
    figure = f"{len(ours)} cases listed, {len(theirs)} saved, {len(ours & theirs)} in both"
    return {"same": (ours == theirs, figure, "all in both"), "tuned ahead": only_hits(outcome)}


PROMISES = {
    "agreement": Check(agreement),
    "deterministic": Check(deterministic, tuned=HIFIGAN),
    "no-tf32": Check(no_tf32, tuned=HIFIGAN),
    "tuned-ahead": Check(tuned_ahead, tuned=HIFIGAN),
    "frozen": Check(frozen, tuned=HIFIGAN),
    "legacy": Check(legacy),
    "daemon-killed": Check(daemon_killed),
    "autocast": Check(partial(trains, "autocast", "bf16")),
    "compile": Check(partial(trains, "compiled", "tf32")),
    "data-loader": Check(partial(trains, "data_loader", "tf32")),
    "python-grpc": Check(partial(trains, "beside_grpc", "tf32")),
    "graph-capture": Check(graph_capture),
    "torchrun": Check(torchrun),
    "no-convolution": Check(no_convolution),
    "enable": Check(enable),
    "growing-memory": Check(growing_memory, alone=True),
    "channels-last": Check(channels_last, alone=True),
    "absent-daemon": Check(absent_daemon, alone=True),
}
DEPTHWISE = {"depthwise": Check(depthwise, alone=True, timeout_s=150)}
LAYERS = {"layers": Check(layers)}
