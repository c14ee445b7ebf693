#!/usr/bin/env python3
"""from_help.py man|bash|zsh LOCKSTEP: prints the man page, or a shell's completion.

They are made from the command's own help, as that is from flags.def, so none can differ from what it accepts.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple


class Flag(NamedTuple):
    short: str
    name: str
    value: str
    help: str


class Command(NamedTuple):
    name: str
    purpose: str
    usage: str
    flags: list[Flag]


FLAG = re.compile(r"  (?:(-\w), )?(--[\w-]+) (\S*) +(.+)")

MAN_ENDING = r""".SH ENVIRONMENT
.TP
.B LOCKSTEP_CACHE
The folder for compiled code (default: $XDG_CACHE_HOME/lockstep, else \(ti/.cache/lockstep).
.SH EXIT STATUS
0 for success, 1 if a model, a file or a step is at fault, and 2 if the command line is."""


def ask(lockstep: str, *words: str) -> list[str]:
    return subprocess.run([lockstep, *words], check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def indented(lines: list[str]) -> list[str]:
    return [line for line in lines if line.startswith("  ")]


def read_flag(line: str) -> Flag:
    match = FLAG.fullmatch(line)
    if not match:
        sys.exit(f"this line of the help is not a flag: {line}")
    return Flag(*match.groups(""))


def read_command(lockstep: str, name: str) -> Command:
    lines = ask(lockstep, name, "--help")
    usage = next(line for line in lines if line.startswith("usage: "))
    flags = [read_flag(line) for line in indented(lines)]
    return Command(name, lines[0].rstrip("."), usage[len("usage: ") :], flags)


def spellings(flag: Flag) -> list[str]:
    return [word for word in (flag.short, flag.name) if word]


def roff(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return r"\&" + re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)


def man_page(commands: list[Command], version: str, summary: str) -> Iterator[str]:
    yield f'.TH LOCKSTEP 1 "" "{version}"'
    yield ".SH NAME\nlockstep \\- compile a model and train it on replicated devices"
    yield ".SH SYNOPSIS\n.B lockstep\n.IR COMMAND \\ [ FLAG ]..."
    yield f".SH DESCRIPTION\n{roff(summary)}"
    for command in commands:
        yield f".TP\n.B {command.name}\n{roff(command.purpose)}."
    yield ".SH COMMANDS"
    for command in commands:
        yield f".SS {roff(command.usage)}"
        for flag in command.flags:
            yield f".TP\n\\fB{roff(', '.join(spellings(flag)))}\\fR \\fI{roff(flag.value)}\\fR\n{roff(flag.help)}"
    yield MAN_ENDING


def bash_completion(commands: list[Command]) -> Iterator[str]:
    yield "# Offers commands and flags, and leaves anything else to the completion of file names."
    yield "_lockstep() {\n    local word=${COMP_WORDS[COMP_CWORD]} offers="
    yield "    if ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then"
    yield f"        offers='{' '.join(command.name for command in commands)} help --help --version'"
    yield "    elif [[ $word == -* ]]; then\n        case ${COMP_WORDS[1]} in"
    for command in commands:
        yield f"        {command.name}) offers='{' '.join(flag.name for flag in command.flags)}' ;;"
    yield "        esac\n    fi"
    yield '    mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$word")\n}'
    yield "complete -o default -F _lockstep lockstep"


def zsh_quoted(text: str) -> str:
    return re.sub(r"([][:\\])", r"\\\1", text).replace("'", r"'\''")


def zsh_completion(commands: list[Command]) -> Iterator[str]:
    yield "#compdef lockstep\nlocal -a offers=("
    yield from (f"    '{command.name}:{zsh_quoted(command.purpose)}'" for command in commands)
    yield ")\nif ((CURRENT == 2)); then\n    _describe command offers\n    return\nfi"
    yield "shift words\n((CURRENT--))\ncase $words[1] in"
    for command in commands:
        yield f"{command.name}) _arguments \\"
        for flag in command.flags:
            value = f":{zsh_quoted(flag.value)}:_files" if flag.value else ""
            yield from (f"    '*{word}[{zsh_quoted(flag.help)}]{value}' \\" for word in spellings(flag))
        yield "    '*:file:_files' ;;"
    yield "esac"


def main(form: str, lockstep: str) -> None:
    overview = ask(lockstep, "--help")
    commands = [read_command(lockstep, line.split()[0]) for line in indented(overview)]
    manual = man_page(commands, ask(lockstep, "--version")[0], overview[0])
    print("\n".join({"man": manual, "bash": bash_completion(commands), "zsh": zsh_completion(commands)}[form]))


if __name__ == "__main__":
    main(*sys.argv[1:])
