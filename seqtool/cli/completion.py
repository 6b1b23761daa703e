"""`seqtool completion SHELL` prints a script, which asks `seqtool completion -- WORDS` what can come next."""

from collections.abc import Sequence
from typing import Any

from seqtool.cli.options import COMMAND_NAMES, OTHER_COMMANDS, CommandOptions
from seqtool.cli.terminal import say
from seqtool.errors import UsageError
from seqtool.options.kinds import Option
from seqtool.verbs import is_verb, verb_class, verb_names
from seqtool.verbs.base import ColumnVerb

# bash passes the command as it was typed, with its ~ unexpanded.
_BASH = r"""_seqtool() {
    local program=${1/#\~\//$HOME/}
    COMPREPLY=($("$program" completion -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _seqtool seqtool"""
_ZSH = """_seqtool() { compadd -- ${(f)"$($words[1] completion -- "${(@)words[2,CURRENT]}")"} || _files }
compdef _seqtool seqtool"""
_FISH = """function __seqtool_next
    set -l begun (commandline -ct)
    seqtool completion -- (commandline -opc)[2..] "$begun" | string match -er .
end
complete -c seqtool -f -n '__seqtool_next >/dev/null' -a '(__seqtool_next)'"""
# Where nothing is offered, each shell goes on to file names.
SCRIPTS = {"bash": _BASH, "zsh": _ZSH, "fish": _FISH}


def run(given: dict[str, Any], words: list[str]) -> None:
    if len(words) != 1 or words[0] not in SCRIPTS:
        raise UsageError(f"completion takes the name of a shell: {', '.join(SCRIPTS)}")
    say(SCRIPTS[words[0]])


def offer(words: list[str]) -> None:
    """Print the completions of the last word, which is being typed."""
    say("\n".join(_completions(words[:-1], words[-1])))


def _completions(words: list[str], begun: str) -> list[str]:
    """Return the completions of a word. bash makes three words of `--option=value`, and other shells one."""
    flag, equals, value = begun.partition("=")
    if equals and flag.startswith("--"):
        return [f"{flag}={word}" for word in _completions([*words, flag], value)]
    before = [word for word in words if word != "="]
    return [word for word in _next_words(before) if _is_wanted(word, "" if begun == "=" else begun)]


def _is_wanted(word: str, begun: str) -> bool:
    """Return whether to offer a word. Options and `then` must be begun, or they would crowd out the file names."""
    return word.startswith(begun) if begun else not (word.startswith("-") or word == "then")


def _next_words(words: Sequence[str]) -> list[str]:
    if words and words[0] == "help":
        return [*verb_names(), *OTHER_COMMANDS]
    if words and words[0] in OTHER_COMMANDS:
        flags = [option.flag for option in OTHER_COMMANDS[words[0]].options]
        return [*flags, "--help", *(SCRIPTS if words[0] == "completion" else ())]
    verb: str | None = None
    takes_value: Option | None = None
    for word in words:
        if takes_value is not None:
            takes_value = None
        elif word == "then" or (verb is None and is_verb(word)):
            verb = None if word == "then" else word
        else:
            takes_value = next(
                (option for option in _options(verb) if word in (option.flag, option.short) and option.kind.metavar),
                None,
            )
    if takes_value is not None:
        return list(takes_value.kind.words)
    flags = [*(option.flag for option in _options(verb) if option.flag), "--help"]
    if verb is not None:
        return [*flags, "then"]
    first_words = [] if words else [*COMMAND_NAMES, "--version"]
    return [*flags, *verb_names(), *first_words]


def _options(verb: str | None) -> list[Option]:
    return [*(ColumnVerb if verb is None else verb_class(verb)).options(), *CommandOptions.options()]
