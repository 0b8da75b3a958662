"""Gathers the passes that a reader finds into a list that has each layer once."""

import dataclasses
from collections import Counter
from collections.abc import Iterable

from tunerd._layer import PASSES, Layer, Pass

_LONGEST_NAME = 200


class Unreadable(Exception):
    """A convolution, or a whole file, cannot become a row. The message says why."""


class Tally:
    def __init__(self) -> None:
        self._found: dict[Layer, tuple[str, Counter[Pass]]] = {}

    def add(self, layer: Layer, name: str, passes: Iterable[Pass]) -> None:
        """Counts one run of each pass. Equal layers keep the first name that they were given."""
        self._found.setdefault(layer, (name, Counter()))[1].update(passes)

    def layers(self, counted: bool = True) -> list[Layer]:
        """In the order found. Without `counted`, a pass is either there or not."""
        rows = []
        for layer, (name, runs) in self._found.items():
            name = "".join(c if c.isprintable() else "?" for c in name[-_LONGEST_NAME:])
            by_count: dict[int | None, list[Pass]] = {}
            for pass_ in filter(runs.get, PASSES):
                by_count.setdefault(runs[pass_] if counted else None, []).append(pass_)
            rows += [
                dataclasses.replace(layer, name=name or None, passes=tuple(passes), count=count)
                for count, passes in by_count.items()
            ]
        return rows
