"""Lists a program's commands and flags for completion, which CLI11 cannot generate.

It reads --help, whose layout base/help_formatter.h sets.
"""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Flag:
    name: str
    value: str  # Such as FILE. Empty for a switch.
    text: str

    @property
    def takes_path(self) -> bool:
        return bool(re.search(r"\b(FILE|PATH|DIR)\b", self.value))

    @property
    def choices(self) -> list[str]:
        """The values, if the text begins by listing them: "a (the default), b or c"."""
        words = self.text.replace(" (the default)", "")
        listed = re.match(r"((?:[a-z0-9]+, )*[a-z0-9]+ or [a-z0-9]+)(?:[.;]|$)", words)
        return re.split(", | or ", listed[1]) if listed else []


@dataclass
class Help:
    words: list[str]  # The program, then its command.
    summary: str
    flags: list[Flag]
    takes_operands: bool
    commands: list["Help"]


def read(folder: Path, words: list[str]) -> Help:
    """Returns the help of the program in `folder`, with that of its commands."""
    text = subprocess.check_output([folder / words[0], *words[1:], "--help"], encoding="utf-8")
    flags = re.findall(r"(?m)^  (?:-\w, )?(--\S+)(?: (\S+))?\s+(.*)", text)
    listing = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    return Help(
        words,
        summary=text.partition("\n")[0],
        flags=[Flag(*flag) for flag in flags],
        takes_operands="\nPositionals:\n" in text,
        commands=[read(folder, [*words, line.split()[0]]) for line in listing.splitlines()],
    )
