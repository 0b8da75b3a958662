"""The manual pages and completion cover every command and flag of --help."""

import re
import sys
import unittest

from deploy_case import BIN, DEPLOY, DeployCase, needs


@needs("help2man", "help2man")
class Generated(DeployCase):
    def setUp(self):
        super().setUp()
        self.output(sys.executable, "-B", DEPLOY / "manual/generate.py", BIN, self.folder)
        listing = self.output(BIN / "tunerctl", "--help").split("Commands:\n")[1].split("\n\n")[0]
        self.commands = re.findall(r"(?m)^  (\S+)", listing)
        self.assertIn("tune", self.commands)

    def each_help(self):
        """Yields the words of each program and command, with its flags."""
        for words in [["tunerd"], ["tunerctl"], *(["tunerctl", c] for c in self.commands)]:
            text = self.output(BIN / words[0], *words[1:], "--help")
            yield words, set(re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", text))


@needs("groff", "groff-base")
class ManualPages(Generated):
    def page(self, name, *options):
        return self.output(
            "groff",
            "-man",
            "-Tascii",
            "-P-cbou",
            "-ww",
            *options,
            self.folder / f"man/man1/{name}.1",
        )

    def test_each_page_has_every_flag_and_no_warning(self):
        for words, flags in self.each_help():
            name = "-".join(words)
            self.assertEqual(self.page(name, "-z"), "")
            found = re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", self.page(name))
            self.assertLessEqual(flags, set(found), name)

    def test_a_flag_keeps_its_value_text_default_and_variable(self):
        page = " ".join(self.page("tunerd").split())
        self.assertIn("--warmup N Discarded runs of a kernel before it is timed. Default: 1.", page)
        self.assertIn("--db FILE The cache. Also TUNERD_DB.", page)

    def test_each_example_keeps_its_own_line(self):
        self.assertRegex(self.page("tunerctl-pin"), r"(?m)^ +tunerctl pin --list$")


class BashCompletion(Generated):
    def complete(self, *words):
        script = (
            'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); "_$1"; echo "${COMPREPLY[@]}"'
        )
        file = self.folder / "bash-completion/completions" / words[0]
        return set(self.output("bash", "-c", script, file, *words).split())

    def test_it_offers_every_command_and_flag(self):
        self.assertLessEqual(set(self.commands), self.complete("tunerctl", ""))
        for words, flags in self.each_help():
            self.assertEqual(self.complete(*words, "--"), flags)

    def test_it_offers_a_flags_values(self):
        self.assertEqual(
            self.complete("tunerctl", "dump", "--format", ""), {"table", "json", "csv"}
        )

    def test_it_leaves_files_to_bash(self):
        self.assertEqual(self.complete("tunerctl", "tune", ""), set())
        self.assertEqual(self.complete("tunerd", "--db", ""), set())


# Completion works only in an interactive shell, so this types into one. It waits
# for the line editor, or the terminal would act on the control keys itself.
ZSH_DRIVER = r"""
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -uD; LISTMAX=9999 COLUMNS=200"
zpty -w shell 'list() { _main_complete; compstate[insert]=; compstate[list]="list force" }'
zpty -w shell 'zle -C list list-choices list; bindkey -e ^T list'
zpty -w shell 'zle-line-init() { print BE""GIN }; zle -N zle-line-init'
zpty -r shell output '*BEGIN*'
zpty -wn shell "$2"$'\C-t\C-uprint E""ND\n'
zpty -r shell output '*END*'
zpty -d shell
print -r -- $output
"""


@needs("zsh", "zsh")
class ZshCompletion(Generated):
    def complete(self, line):
        output = self.output(
            "zsh",
            "-fc",
            ZSH_DRIVER,
            "zsh",
            self.folder / "zsh/site-functions",
            line,
            cwd=self.folder,
        )
        return set(re.sub(r"\x1b\[[0-9;?]*\w", " ", output).split())

    def test_it_offers_every_command_flag_and_value(self):
        self.assertLessEqual(set(self.commands), self.complete("tunerctl "))
        self.assertLessEqual({"quick", "deep"}, self.complete("tunerctl tune --effort "))
        for words, flags in self.each_help():
            self.assertLessEqual(flags, self.complete(" ".join(words) + " --"))


if __name__ == "__main__":
    unittest.main()
