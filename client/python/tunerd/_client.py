"""Asks, tunes and lists through tunerctl, and so needs neither grpcio nor protobuf."""

import dataclasses
import itertools
import json
import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from tunerd import _programs
from tunerd._layer import Layer, Pass, problem_list, to_text

Api = Literal["graph", "legacy"]
Effort = Literal["quick", "deep"]
FilePath = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Row:
    """The answer for one pass of one layer, with the fields of tunerctl's rows."""

    layer: Layer
    pass_: Pass
    api: Api
    gpu: str | None
    cudnn: str | None
    outcome: Literal["hit", "swept", "pinned", "nearest", "miss", "error"]
    choice: str | None
    time_us: float | None
    baseline_us: float | None
    gain: float | None
    workspace_bytes: int | None
    deterministic: bool | None
    tf32: bool | None
    f32_compute_substituted: bool | None
    effort: Effort | None
    provisional: str | None
    stored: bool | None
    miss_reason: str | None
    message: str | None
    rewrite: str | None = None
    rewrite_time_us: float | None = None
    rewrite_workspace_bytes: int | None = None
    tuned_input: str | None = None


Problems = FilePath | Layer | Iterable[Layer]


class Client:
    """Each argument is tunerctl's flag of that name, and has its default.

    Bad input raises ValueError, and any other failure tunerd.Error. A miss, or
    the failure of one case, is a Row with that outcome.
    """

    def __init__(self, *, socket: FilePath | None = None, device: int | str | None = None) -> None:
        self._daemon = {"socket": socket, "device": device}

    def query(
        self,
        problems: Problems,
        *,
        passes: Sequence[Pass] | None = None,
        api: Api | None = None,
        cudnn: FilePath | None = None,
        max_workspace: int | str | None = None,
        deterministic: bool = False,
        no_tf32: bool = False,
        nearest: bool = False,
    ) -> list[Row]:
        """What a job would be served, for a problem list's file or for layers. Never tunes."""
        flags = {"pass": passes, "api": api, "cudnn": cudnn, "nearest": nearest}
        limits = {
            "max-workspace": max_workspace,
            "deterministic": deterministic,
            "no-tf32": no_tf32,
        }
        return self._ask("query", problems, {**flags, **limits})

    def tune(
        self,
        problems: Problems,
        *,
        passes: Sequence[Pass] | None = None,
        api: Api | None = None,
        cudnn: FilePath | None = None,
        effort: Effort | None = None,
        budget: float | None = None,
        again: bool = False,
    ) -> list[Row]:
        """Sweeps what the cache lacks, and returns once all of it is stored."""
        flags = {"pass": passes, "api": api, "cudnn": cudnn}
        search = {"effort": effort, "budget": budget, "again": again}
        return self._ask("tune", problems, {**flags, **search})

    def dump(
        self,
        *,
        gpu: str | None = None,
        cudnn: str | None = None,
        layout: str | None = None,
        dtype: str | None = None,
        pass_: Pass | None = None,
        api: Api | None = None,
        older_than: str | None = None,
        db: FilePath | None = None,
    ) -> list[Row]:
        """The cache's entries that match every filter given."""
        flags = {"gpu": gpu, "cudnn": cudnn, "layout": layout, "dtype": dtype, "pass": pass_}
        return self._run(["dump"], {**flags, "api": api, "older-than": older_than, "db": db})

    def _ask(self, command: str, problems: Problems, flags: Mapping[str, object]) -> list[Row]:
        if isinstance(problems, str | os.PathLike):
            return self._run([command, os.path.abspath(problems)], flags)
        layers = [problems] if isinstance(problems, Layer) else list(problems)
        return self._run([command, "-"], flags, layers) if layers else []

    def _run(
        self, words: list[str], flags: Mapping[str, object], layers: Sequence[Layer] = ()
    ) -> list[Row]:
        flags = {**self._daemon, **flags}
        command = [_programs.find("tunerctl"), *words, "--format=json"]
        for name, value in flags.items():
            if value is True:
                command.append(f"--{name}")
            elif value is not None and value is not False:
                command += [f"--{name}", to_text(value)]
        rows = problem_list(layers).encode()
        done = subprocess.run(command, input=rows, capture_output=True, env=_programs.environment())
        messages = done.stderr.decode(errors="replace").strip()
        if done.returncode == 2:
            names = {flag: flag.replace("-", "_") for flag in flags}
            names["pass"] = "pass_" if words == ["dump"] else "passes"
            raise ValueError(_in_python_terms(messages, names, layers))
        if done.returncode < 0 or (done.returncode == 1 and _ended_early(done.stdout, messages)):
            raise _programs.Error(messages or f"tunerctl ended with status {done.returncode}")
        return [_row(json.loads(line)) for line in done.stdout.splitlines()]


def _ended_early(rows: bytes, messages: str) -> bool:
    """Status 1 also means that some case failed, which its row then says."""
    return not rows or re.search("^tunerctl: ", messages, re.MULTILINE) is not None


def _in_python_terms(message: str, names: Mapping[str, str], layers: Sequence[Layer]) -> str:
    """Names the caller's arguments, where tunerctl names flags, lines and columns."""

    def place(found: re.Match[str]) -> str:
        # The header is line 1, and a line break in a cell moves the rows after it.
        ends = itertools.accumulate(len(problem_list([x]).splitlines()) - 1 for x in layers)
        index = min(sum(end + 1 < int(found[1]) for end in ends), len(layers) - 1)
        name = f"Layer {layers[index].name!r}" if layers[index].name else "Layer"
        where = f"{name} at index {index}" if len(layers) > 1 else name
        return f"{where}: {names.get(found[2], found[2])}" if found[2] else where

    message = re.sub(r"^tunerctl: |\n.*--help.*", "", message)
    if layers:
        message = re.sub(r"^.*?line (\d+)(?:, column \d+ \((\w+)\))?", place, message, count=1)
    return re.sub(r"--([a-z][\w-]*)", lambda flag: names.get(flag[1], flag[0]), message)


def _row(record: dict[str, Any]) -> Row:
    """Fields that a later tunerctl adds are left out."""
    layer = {f.name: record[f.name] for f in dataclasses.fields(Layer) if f.name != "passes"}
    for name, value in layer.items():
        is_text = name in ("name", "tensor_strides") or not isinstance(value, str)
        if not is_text and re.fullmatch(r"\d+(x\d+)*", value):
            layer[name] = tuple(map(int, value.split("x")))
    record = {**record, "layer": Layer(**layer), "pass_": record["pass"]}
    return Row(**{field.name: record[field.name] for field in dataclasses.fields(Row)})
