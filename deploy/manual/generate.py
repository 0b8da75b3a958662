"""generate.py BIN SHARE: manual pages and shell completion for the programs in BIN.

They are made from --help, so that they follow every new command and flag.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import completion
import help_text

PROGRAMS = ["tunerd", "tunerctl"]

# These have no page of their own. The daemon's page describes them.
DAEMON_HELPERS = ["tunerd-worker", "tunerd-replay-worker", "tunerd-gpus"]


def manual_page(programs: Path, help: help_text.Help, version: str) -> str:
    program, *command = help.words
    argv = [
        "help2man",
        "--no-info",
        "--locale=C.UTF-8",
        f"--name={help.summary}",
        f"--source=tunerd {version}",
        f"--version-string={'-'.join(help.words)} {version}",
        f"--help-option={' '.join([*command, '--help'])}",
        f"--include={Path(__file__).absolute().with_name(program + '.h2m')}",
        # Relative, because help2man passes it to a shell without quotes.
        f"./{program}",
    ]
    return subprocess.check_output(argv, cwd=programs, encoding="utf-8")


def generate(programs: Path) -> Iterator[tuple[str, str]]:
    """Yields each file's path below share/, and its text."""
    version = subprocess.check_output([programs / "tunerd", "--version"], text=True).split()[-1]
    for program in PROGRAMS:
        help = help_text.read(programs, [program])
        yield f"bash-completion/completions/{program}", completion.bash(help)
        yield f"zsh/site-functions/_{program}", completion.zsh(help)
        for page in [help, *help.commands]:
            yield f"man/man1/{'-'.join(page.words)}.1", manual_page(programs, page, version)
    for helper in DAEMON_HELPERS:
        yield f"man/man1/{helper}.1", ".so man1/tunerd.1\n"


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    programs, share = (Path(argument).absolute() for argument in sys.argv[1:])
    for name, text in generate(programs):
        path = share / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
