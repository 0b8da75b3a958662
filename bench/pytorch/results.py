"""The benchmark's results file, its medians, and the bounds that they must keep."""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Verdict

MODELS = {
    "hifigan": "HiFi-GAN",
    "positional-1d": "positional-1d",
    "resnet50": "ResNet-50",
    "convnext-t": "ConvNeXt-T",
    "unet3d": "3D U-Net",
    "regnety-3.2gf": "RegNetY-3.2GF",
    "r2plus1d-18": "R(2+1)D-18",
}
MODES = {
    "default": "default",
    "benchmark-cold": "cudnn.benchmark cold",
    "benchmark": "cudnn.benchmark",
    "cold": "tunerd cold",
    "warm": "tunerd warm",
    "warm-benchmark": "tunerd warm + cudnn.benchmark",
}
# Two identical runs of a model differ by as much.
NOISE = 0.03
# The most that a warm steady step may take, over that of each other mode. Elsewhere 1 + NOISE.
STEADY_BOUNDS = {
    "hifigan": {"default": 0.62, "benchmark": 0.96},
    "regnety-3.2gf": {"default": 0.87, "benchmark": 0.91},
}
# The same for a cold first step over cudnn.benchmark's cold one. Elsewhere 0.7. One layer cannot
# pay for starting a daemon.
COLD_BOUNDS = {"regnety-3.2gf": 0.5, "positional-1d": None}


class Results:
    """One object for each process, with its "model", "mode" and figures."""

    def __init__(self, runs: list[dict[str, Any]]) -> None:
        self.runs = runs

    @classmethod
    def load(cls, path: Path) -> "Results":
        return cls(json.loads(path.read_text())["runs"])

    def save(self, path: Path) -> None:
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps({"runs": self.runs}, indent=1) + "\n")
        partial.replace(path)

    def models(self) -> list[str]:
        return [model for model in MODELS if any(run["model"] == model for run in self.runs)]

    def values(self, model: str, mode: str, figure: str) -> list[float]:
        return [r[figure] for r in self.runs if (r["model"], r["mode"]) == (model, mode)]

    def median(self, model: str, mode: str, figure: str) -> float:
        """NaN without a run, which then keeps no bound."""
        values = self.values(model, mode, figure)
        return statistics.median(values) if values else float("nan")


def _within(name: str, value: float, base: float, factor: float, plus: float = 0) -> Verdict:
    figure = f"{value * 1e3:.1f} ms, {value / base:.3f}x of {base * 1e3:.1f} ms"
    bound = f"at most {factor:g}x" + (f" + {plus * 1e3:.0f} ms" if plus else "")
    return Verdict(name, value <= factor * base + plus, figure, bound)


def judge(results: Results, model: str) -> Iterator[Verdict]:
    first = {mode: results.median(model, mode, "first_s") for mode in MODES}
    steady = {mode: results.median(model, mode, "steady_s") for mode in MODES}
    hits = min(results.values(model, "warm", "hits"), default=0)
    yield Verdict(f"{model} warm runs use the cache", hits > 0, f"{hits} hits", "more than 0")
    for base in ("default", "benchmark"):
        factor = STEADY_BOUNDS.get(model, {}).get(base, 1 + NOISE)
        yield _within(f"{model} steady, warm to {base}", steady["warm"], steady[base], factor)
        yield _within(f"{model} steady, cold to {base}", steady["cold"], steady[base], 1 + NOISE)
    default = first["default"]
    yield _within(f"{model} first, warm to default", first["warm"], default, 1.1, 0.05)
    if model == "convnext-t":
        yield _within(f"{model} first, stored plans to default", first["warm"], default, 0.35)
    yield _within(f"{model} first, warm-benchmark to default", first["warm-benchmark"], default, 2)
    if cold := COLD_BOUNDS.get(model, 0.7):
        name = f"{model} first, cold to benchmark-cold"
        yield _within(name, first["cold"], first["benchmark-cold"], cold)
    if model == "regnety-3.2gf":
        ours, theirs = (results.median(model, mode, "peak_bytes") for mode in ("warm", "default"))
        figure = f"{ours / 1e9:.2f} GB for {theirs / 1e9:.2f} GB"
        name = f"{model} peak memory, warm to default"
        yield Verdict(name, 0 < ours <= 1.1 * theirs, figure, "at most 1.1x")
