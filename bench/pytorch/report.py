"""Prints benchmark.json as a Markdown table, and draws it as an SVG chart."""

import argparse
import html
from collections.abc import Iterator
from pathlib import Path

from results import MODELS, MODES, Results

PALETTE = ("#999999", "#f0c674", "#e69f00", "#56b4e9", "#0072b2", "#009e73")
COLOURS = dict(zip(MODES, PALETTE, strict=True))
# Figure, title, unit, and units in one of the figure's.
FIGURES = (
    ("first_s", "First step", "s", 1.0),
    ("steady_s", "Steady step", "ms", 1e3),
    ("peak_bytes", "Peak memory", "GB", 1e-9),
)


def _text(value: float, unit: str) -> str:
    return f"{value:.{2 if value < 10 else 1}f} {unit}"


def _modes(results: Results, model: str) -> list[str]:
    return [mode for mode in MODES if results.values(model, mode, "first_s")]


def _caption(results: Results) -> str:
    run = results.runs[0]
    cudnn = run["cudnn"]
    version = f", cuDNN {cudnn // 10000}.{cudnn // 100 % 100}.{cudnn % 100}" if cudnn else ""
    return f"{run['gpu']}, PyTorch {run['torch']}{version}"


def table(results: Results) -> Iterator[str]:
    yield f"{_caption(results)}. Medians over the processes.\n"
    yield f"| Model | Mode | {' | '.join(title for _, title, _, _ in FIGURES)} | Processes |"
    yield "|---|---|--:|--:|--:|--:|"
    for model in results.models():
        for row, mode in enumerate(_modes(results, model)):
            cells = [_text(results.median(model, mode, f) * k, unit) for f, _, unit, k in FIGURES]
            count = len(results.values(model, mode, "first_s"))
            name = "" if row else MODELS[model]
            yield f"| {name} | {MODES[mode]} | {' | '.join(cells)} | {count} |"


def chart(results: Results) -> Iterator[str]:
    """A row of panels for each model. Each panel's bars are scaled to its longest."""
    left, panel, bar, row = 120, 270, 16, 116
    width, height = left + panel * len(FIGURES), 85 + row * len(results.models())
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>'
    )
    x = 8
    for mode, label in MODES.items():
        yield f'<rect x="{x}" y="10" width="12" height="12" fill="{COLOURS[mode]}"/>'
        yield f'<text x="{x + 16}" y="20">{label}</text>'
        x += 35 + 7 * len(label)
    for column, (figure, title, unit, scale) in enumerate(FIGURES):
        x = left + column * panel
        yield f'<text x="{x}" y="50" font-weight="bold">{title}</text>'
        for index, model in enumerate(results.models()):
            top = 60 + index * row
            if column == 0:
                yield f'<text x="8" y="{top + 52}" font-weight="bold">{MODELS[model]}</text>'
            values = {m: results.median(model, m, figure) * scale for m in _modes(results, model)}
            for place, (mode, value) in enumerate(values.items()):
                y, length = top + place * bar, round(170 * value / (max(values.values()) or 1))
                yield f'<rect x="{x}" y="{y}" width="{length}" height="14" fill="{COLOURS[mode]}"/>'
                yield f'<text x="{x + length + 4}" y="{y + 11}">{_text(value, unit)}</text>'
    caption = html.escape(f"{_caption(results)}. Shorter is better.")
    yield f'<text x="{left}" y="{height - 12}" fill="#555">{caption}</text></svg>'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="benchmark.json")
    parser.add_argument("--svg", type=Path, help="where to write the chart")
    options = parser.parse_args()
    results = Results.load(options.results)
    print(*table(results), sep="\n")
    if options.svg:
        options.svg.write_text("\n".join(chart(results)) + "\n")


if __name__ == "__main__":
    main()
