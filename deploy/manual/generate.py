"""generate.py BIN SHARE: manual pages and shell completion for the programs in BIN.

They are made from --help, so that they follow every new command and flag.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import completion
import help_text
import man_page

PROGRAMS = ["tunerd", "tunerctl"]


def generate(programs):
    """Yields each file's path below share/, and its text."""
    release = subprocess.check_output([programs / "tunerd", "--version"], text=True).strip()
    now = int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))
    date = time.strftime("%Y-%m-%d", time.gmtime(now))
    for program in PROGRAMS:
        help = help_text.read(programs, [program])
        yield f"bash-completion/completions/{program}", completion.bash(help)
        yield f"zsh/site-functions/_{program}", completion.zsh(help)
        for page in [help, *help.commands]:
            name = man_page.name(page)
            related = [other for other in PROGRAMS if other != name]
            related += map(man_page.name, page.commands)
            yield f"man/man1/{name}.1", man_page.render(page, release, date, related)
    for helper in man_page.DAEMON_HELPERS:
        yield f"man/man1/{helper}.1", ".so man1/tunerd.1\n"


def main():
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    programs, share = (Path(argument).absolute() for argument in sys.argv[1:])
    for name, text in generate(programs):
        path = share / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
