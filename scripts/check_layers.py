#!/usr/bin/env python3
"""Holds the C++ sources to the table of folders in CONTRIBUTING.md."""

import graphlib
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

MOST_FILES = 30

# The shim is loaded into every process of a job. It links the C library alone, so it may
# include only these, which need no other code.
SHIM = "client/preload/shim"
SHIM_HEADERS = {
    "base/libc_dlsym.h",
    "base/unique_fd.h",
    "client/job/messages.h",
    "client/job/variables.h",
    "client/preload/agent_api.h",
    "client/preload/framework.h",
    "dnn/operations.h",
}


def read_table(root: Path) -> dict[str, list[str]]:
    """Maps each folder to the patterns of the folders that it may include."""
    layout = (root / "CONTRIBUTING.md").read_text().split("## Layout")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\S+)/` \|[^|]*\|([^|]*)\|$", layout, re.MULTILINE)
    return {folder: re.findall(r"`(\S+?)/?`", allowed) for folder, allowed in rows}


def findings(root: Path, sources: list[Path]) -> Iterator[str]:
    table = read_table(root)
    folders: dict[str, list[Path]] = defaultdict(list)
    for source in sources:
        folders[str(source.parent)].append(source)
    includes: dict[str, set[str]] = defaultdict(set)
    for folder, files in folders.items():
        if len(files) > MOST_FILES:
            yield f"{folder}/ holds {len(files)} C++ files; divide it by job"
        if folder.split("/")[0] in ("tests", "bench", "examples"):
            continue
        if folder not in table:
            yield f"{folder}/ is missing from the table in CONTRIBUTING.md"
            continue
        for file in files:
            for header in re.findall(r'^#include "(.+)"', (root / file).read_text(), re.MULTILINE):
                target = str(Path(header).parent)
                if target == folder or (folder != SHIM and not (root / header).exists()):
                    continue
                includes[folder].add(target)
                if folder == SHIM:
                    allowed = header in SHIM_HEADERS
                else:
                    allowed = any(fnmatch(target, each) for each in ["base", *table[folder]])
                if not allowed:
                    yield f"{file} may not include {header}; see CONTRIBUTING.md"
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as error:
        yield "these folders include each other: " + ", ".join(error.args[1])


def main() -> int:
    root = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent.parent)
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output([*listing, "*.cc", "*.h", "*.cu"], cwd=root, text=True)
    found = list(findings(root, [Path(n) for n in names.splitlines() if (root / n).exists()]))
    for finding in found:
        print(finding, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
