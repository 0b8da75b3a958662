"""Asks, tunes and lists through tunerctl, and so needs neither grpcio nor protobuf."""

import csv
import dataclasses
import io
import json
import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from tunerd import _programs

Sizes = int | Sequence[int]
Pass = Literal["fwd", "dgrad", "wgrad"]
Api = Literal["graph", "legacy"]
Effort = Literal["quick", "deep"]
FilePath = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layer:
    """A convolution as PyTorch describes it; a row of a problem list.

    `input` is batch, channels and 1 to 3 sizes. Elsewhere one number stands for
    every axis. The last five fields are for other callers than PyTorch.
    """

    dtype: Literal["f16", "bf16", "f32", "f64"]
    input: Sequence[int]
    out_channels: int
    kernel: Sizes
    name: str | None = None
    layout: Literal["nchw", "nhwc", "strided"] = "nchw"
    stride: Sizes = 1
    padding: Sizes | Literal["same", "valid"] = 0
    dilation: Sizes = 1
    groups: int = 1
    transposed: bool | None = None
    output_padding: Sizes | None = None
    alignment: int | None = None
    compute: str | None = None
    mode: str | None = None
    padding_after: Sizes | None = None
    tensor_strides: str | None = None
    tensor_alignments: Sizes | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Row:
    """The answer for one pass of one layer, with the fields of tunerctl's rows."""

    layer: Layer
    pass_: Pass
    api: Api
    gpu: str | None
    cudnn: str | None
    outcome: Literal["hit", "swept", "pinned", "miss", "error"]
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
    ) -> list[Row]:
        """What a job would be served, for a problem list's file or for layers. Never tunes."""
        flags = {"pass": _joined(passes), "api": api, "cudnn": cudnn}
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
        flags = {"pass": _joined(passes), "api": api, "cudnn": cudnn}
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
        return self._run([command, "-"], flags, _problem_list(layers)) if layers else []

    def _run(self, words: list[str], flags: Mapping[str, object], stdin: str = "") -> list[Row]:
        command = [_programs.find("tunerctl"), *words, "--format=json"]
        for name, value in {**self._daemon, **flags}.items():
            if value is True:
                command.append(f"--{name}")
            elif value is not None and value is not False:
                command += [f"--{name}", _text(value)]
        done = subprocess.run(
            command, input=stdin.encode(), capture_output=True, env=_programs.environment()
        )
        messages = done.stderr.decode(errors="replace").strip()
        if done.returncode == 2:
            raise ValueError(messages)
        if done.returncode < 0 or (done.returncode == 1 and _ended_early(done.stdout, messages)):
            raise _programs.Error(messages or f"tunerctl ended with status {done.returncode}")
        return [_row(json.loads(line)) for line in done.stdout.splitlines()]


def _ended_early(rows: bytes, messages: str) -> bool:
    """Status 1 also means that some case failed, which its row then says."""
    return not rows or re.search("^tunerctl: ", messages, re.MULTILINE) is not None


def _joined(passes: Sequence[Pass] | None) -> str | None:
    return passes if passes is None or isinstance(passes, str) else ",".join(passes)


def _text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Sequence) and not isinstance(value, str):
        return "x".join(map(str, value))
    return "" if value is None else str(value)


def _problem_list(layers: Iterable[Layer]) -> str:
    columns = [field.name for field in dataclasses.fields(Layer)]
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(columns)
    writer.writerows([_text(getattr(layer, column)) for column in columns] for layer in layers)
    return text.getvalue()


def _row(record: dict[str, Any]) -> Row:
    """Fields that a later tunerctl adds are left out."""
    layer = {field.name: record[field.name] for field in dataclasses.fields(Layer)}
    for name, value in layer.items():
        is_text = name in ("name", "tensor_strides") or not isinstance(value, str)
        if not is_text and re.fullmatch(r"\d+(x\d+)*", value):
            layer[name] = tuple(map(int, value.split("x")))
    record = {**record, "layer": Layer(**layer), "pass_": record["pass"]}
    return Row(**{field.name: record[field.name] for field in dataclasses.fields(Row)})
