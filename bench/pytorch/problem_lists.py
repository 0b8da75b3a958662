"""The benchmarks' own problem lists, which spell out every size of every layer."""

import csv
from collections.abc import Sequence
from pathlib import Path

Row = dict[str, str]

FOLDER = Path(__file__).resolve().parents[1] / "problems"


def read(name: str, only: Sequence[str] = ()) -> list[Row]:
    """The rows of bench/problems/NAME.csv, or those with the names in `only`."""
    with open(FOLDER / f"{name}.csv", newline="") as file:
        rows = {row["name"]: row for row in csv.DictReader(file)}
    return [rows[layer] for layer in only or rows]


def write(rows: Sequence[Row], path: Path) -> str:
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


def sizes(cell: str) -> tuple[int, ...]:
    return tuple(map(int, cell.split("x")))
