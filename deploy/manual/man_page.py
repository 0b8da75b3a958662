"""Writes a Help as a manual page."""

import re

DAEMON_FILES = {
    "/etc/tunerd/tunerd.conf": "The --config of the system's daemons.",
    "/etc/tunerd/INSTANCE.env": "May set TUNERD_FLAGS to the flags of one instance.",
    "/run/tunerd/": "Their sockets.",
    "/var/lib/tunerd/cache.db": "Their cache.",
}

DAEMON_UNITS = {
    "tunerd@INSTANCE.service": "Serves the GPU whose ordinal or UUID is INSTANCE.",
    "tunerd.target": "Serves every GPU and MIG slice.",
}

# These have no page of their own, and lead to the daemon's.
DAEMON_HELPERS = {
    "tunerd-worker": "Started by tunerd to run a sweep on the GPU.",
    "tunerd-replay-worker": "Started by tunerd to play a recording.",
    "tunerd-gpus": "Prints the instances of tunerd.target, one a line.",
}


def escape(text):
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    text = re.sub(r"[^\0-\x7f]", lambda char: rf"\[u{ord(char[0]):04X}]", text)
    return re.sub(r"(?m)^\.", r"\\&.", text)


def name(help):
    return "-".join(help.words)


def entry(term, text, value=""):
    return [
        ".TP",
        rf"\fB{escape(term)}\fR" + (rf" \fI{escape(value)}\fR" if value else ""),
        escape(text),
    ]


def item_entry(item):
    sentences = [item.text.rstrip(".")]
    if item.default:
        sentences.append(f"Default: {item.default}")
    if item.variable:
        sentences.append(f"Also {item.variable}")
    return entry(", ".join(item.names), ". ".join(filter(None, sentences)) + ".", item.value)


def verbatim(text):
    return [".PP", ".nf", escape(text), ".fi"]


def render(help, release, date, related):
    """`related` are the names of the other pages to point to."""
    lines = [
        f'.TH {name(help).upper()} 1 {date} "{release}"',
        ".nh",
        ".ad l",
        ".SH NAME",
        rf"{escape(name(help))} \- {escape(help.summary)}",
        ".SH SYNOPSIS",
        escape(help.usage),
    ]
    for title, items in help.groups.items():
        lines.append(f".SH {escape(title.upper())}")
        for item in items:
            lines += item_entry(item)
    if help.examples:
        lines += [".SH EXAMPLES", *verbatim("\n".join(help.examples))]
    if help.notes:
        lines += [".SH NOTES", *verbatim("\n\n".join(help.notes))]
    if help.words == ["tunerd"]:
        for title, table in (
            ("SYSTEMD UNITS", DAEMON_UNITS),
            ("FILES", DAEMON_FILES),
            ("HELPER PROGRAMS", DAEMON_HELPERS),
        ):
            lines.append(f".SH {title}")
            for term, text in table.items():
                lines += entry(term, text)
    lines += [
        ".SH SEE ALSO",
        ",\n".join(rf"\fB{escape(page)}\fR(1)" for page in related),
        ".PP",
        "The manual in /usr/share/doc/tunerd.",
    ]
    return "\n".join(lines) + "\n"
