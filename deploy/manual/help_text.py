"""Reads a program's commands and flags from its --help, as CLI11 prints it."""

import re
import subprocess
from dataclasses import dataclass, field

# CLI11 starts every description in this column, on the next line if need be.
DESCRIPTION_COLUMN = 30


@dataclass
class Item:
    """A flag, a positional argument or a command."""

    names: list[str]
    value: str  # Such as FILE. Empty for a switch, and where help names none.
    default: str
    variable: str  # The environment variable that stands in for it.
    text: str

    @property
    def is_flag(self):
        return self.names[0].startswith("-")

    @property
    def takes_path(self):
        return bool(re.search(r"\b(FILE|PATH|DIR)\b", self.value))

    @property
    def choices(self):
        """The values, if the text begins by listing them: "a (the default), b or c"."""
        words = self.text.replace(" (the default)", "")
        listed = re.match(r"((?:[a-z0-9]+, )*[a-z0-9]+ or [a-z0-9]+)(?:[.;]|$)", words)
        return re.split(", | or ", listed[1]) if listed else []


@dataclass
class Help:
    words: list[str]  # The program, then its command.
    summary: str
    usage: str
    groups: dict[str, list[Item]] = field(default_factory=dict)
    examples: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    commands: list["Help"] = field(default_factory=list)

    @property
    def flags(self):
        return [item for items in self.groups.values() for item in items if item.is_flag]


def parse_item(line):
    head, text = line, ""
    if line[DESCRIPTION_COLUMN - 1 : DESCRIPTION_COLUMN] == " " and "\n" not in line:
        head, text = line[:DESCRIPTION_COLUMN], line[DESCRIPTION_COLUMN:]
    elif "\n" in line:
        head, text = line.split("\n", 1)
    names, _, rest = head.strip().partition(" ")
    variable = re.search(r"\(Env:(\w+)\)", rest)
    rest = re.split(r"\(Env:|Excludes:|Needs:|REQUIRED|\.\.\.", rest)[0].strip()
    # CLI11 2.1 writes a default as N=1, and later releases as N [1].
    value, default = re.fullmatch(r"([^=\[]*?) ?(?:[=\[](.*?)\]?)?", rest).groups("")
    return Item(
        names.split(","), value, default, variable[1] if variable else "", " ".join(text.split())
    )


def parse(words, text):
    summary, _, rest = text.partition("Usage: ")
    usage, _, rest = rest.partition("\n")
    result = Help(words, " ".join(summary.split()), usage)
    for paragraph in re.split(r"\n{2,}", rest.strip("\n")):
        title, _, body = paragraph.partition("\n")
        if title == "Examples:":
            result.examples = [line[2:] for line in body.split("\n")]
        elif title.endswith(":") and body:
            result.groups[title[:-1]] = [parse_item(line) for line in re.split(r"\n(?=  \S)", body)]
        else:
            result.notes.append(paragraph)
    return result


def read(folder, words):
    """Returns the help of the program in `folder`, with that of its commands."""
    argv = [folder / words[0], *words[1:], "--help"]
    result = parse(words, subprocess.check_output(argv, encoding="utf-8"))
    for command in result.groups.get("Commands", []):
        result.commands.append(read(folder, [*words, command.names[0]]))
    return result
