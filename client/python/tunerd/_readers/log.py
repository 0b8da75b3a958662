"""Finds PyTorch's errors and XLA's alarms among the other lines of a job's log."""

import json
import re

from tunerd._layer import Layer
from tunerd._readers import pytorch_error, xla_alarm
from tunerd._readers.tally import Tally, Unreadable

_START = re.compile(f"{pytorch_error.START}|{xla_alarm.START}")
# Colours, and the line breaks of a message that a JSON log or a notebook holds as a string.
_ESCAPE = re.compile(r"(?:\x1b|\\u001b)\[[\d;]*m|\\[rn]")
# What torchrun and `srun --label` put before the lines of one of several processes.
_RANK = re.compile(r"\[(?:rank|default)\d+\]|^ *\d+: ")
_LINE = re.compile(".+")
# In characters: how far a description may reach, with other processes' lines in between.
_REACH = 200_000
_LONGEST_PREFIX = 200


def read(data: bytes) -> tuple[list[Layer], list[str]]:
    """The layers, named after their lines, and a message for each that is left out."""
    text = _ESCAPE.sub(" ", data.decode(json.detect_encoding(data), errors="replace"))
    # Among line feeds, a carriage return is a progress bar's, and editors do not count it.
    text = text.replace("\r", " " if "\n" in text else "\n")
    tally, faults = Tally(), []
    line, counted_to = 1, 0
    for start in _START.finditer(text):
        line += text.count("\n", counted_to, start.start())
        counted_to = start.start()
        kind = pytorch_error if start[0] == "ConvolutionParams" else xla_alarm
        try:
            described = kind.parse(_description(start, kind.END))
            tally.add(described.to_layer(), f"line.{line}", described.passes)
        except Unreadable as error:
            faults.append(f"line {line}: {error}")
    # How often a log names a layer says nothing of how often a step runs it.
    return tally.layers(counted=False), faults


def _description(start: re.Match[str], end: re.Pattern[str]) -> str:
    """What one process printed after `start`, until `end` or its next description."""
    text, begin = start.string, start.end()
    prefix = text[max(0, begin - _LONGEST_PREFIX) : begin].rpartition("\n")[2]
    rank = _RANK.findall(prefix)
    parts = []
    for line in _LINE.finditer(text, begin, begin + _REACH):
        if line.start() > begin and _RANK.findall(line[0][:_LONGEST_PREFIX]) != rank:
            continue
        # The next start may go on in the line below.
        following = _START.search(text, line.start(), line.end() + _LONGEST_PREFIX)
        if following and following.start() < line.end():
            parts.append(text[line.start() : following.start()])
            break
        parts.append(line[0])
        if end.search(line[0]):
            break
    return "\n".join(parts)
