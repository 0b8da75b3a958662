"""Writes a Help as completion for bash and zsh."""

import re
from collections.abc import Iterator
from shlex import quote

from help_text import Help

BASH = """\
# Completion for @PROGRAM@, made from its --help.
_@PROGRAM@() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local command= word words
  COMPREPLY=()
  for word in "${COMP_WORDS[@]:1:COMP_CWORD - 1}"; do
    [[ $word != -- ]] || return 0
    [[ -n $command || " @COMMANDS@ " != *" $word "* ]] || command=$word
  done
  # With no reply, bash offers files.
  case $command:$previous in
@CASES@
  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -o default -F _@PROGRAM@ @PROGRAM@
"""

ZSH_COMMANDS = """\
local curcontext=$curcontext state state_descr line
local -A opt_args
_arguments -C {flags} \\
  '1: :->command' '*:: :->arguments' && return
case $state:$line[1] in
  command:*)
    local -a subcommands=(
      {summaries}
    )
    _describe command subcommands
    ;;
{cases}
esac
"""


def bash_cases(help: Help) -> Iterator[str]:
    command = " ".join(help.words[1:])
    for flag in help.flags:
        if flag.choices or flag.value:
            action = f"words={quote(' '.join(flag.choices))}" if flag.choices else "return 0"
            yield f"    {command}:{flag.name}) {action} ;;"
    words = [flag.name for flag in help.flags] + [c.words[-1] for c in help.commands]
    guard = "[[ $current == -* ]] || return 0; " if help.takes_operands else ""
    yield f"    {command}:*) {guard}words={quote(' '.join(words))} ;;"


def bash(help: Help) -> str:
    cases = [case for each in [help, *help.commands] for case in bash_cases(each)]
    return (
        BASH.replace("@PROGRAM@", help.words[0])
        .replace("@COMMANDS@", " ".join(command.words[-1] for command in help.commands))
        .replace("@CASES@", "\n".join(cases))
    )


def zsh_flags(help: Help) -> str:
    specs = []
    for flag in help.flags:
        text = re.sub(r"[][\\]", r"\\\g<0>", flag.text)
        argument = ""
        if flag.choices:
            argument = f":value:({' '.join(flag.choices)})"
        elif flag.value:
            label = flag.value.replace(":", r"\:")
            argument = f":{label}:{'_files' if flag.takes_path else ' '}"
        specs.append(quote(f"*{flag.name}[{text}]{argument}"))
    return " \\\n      ".join(specs)


def zsh(help: Help) -> str:
    header = f"#compdef {help.words[0]}\n# Made from its --help.\n"
    if not help.commands:
        return f"{header}_arguments {zsh_flags(help)}\n"
    return header + ZSH_COMMANDS.format(
        flags=zsh_flags(help),
        summaries="\n      ".join(quote(f"{c.words[-1]}:{c.summary}") for c in help.commands),
        cases="\n".join(
            f"  arguments:{c.words[-1]})\n    _arguments -S {zsh_flags(c)} '*:file:_files'\n    ;;"
            for c in help.commands
        ),
    )
