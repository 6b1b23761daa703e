"""Renders chats for the engine, and finds where in them the assistant's answers lie.

An answer's place is counted in special tokens, which are the same in a text and in its ids, whatever the tokenizer.
"""

import bisect
import collections
import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from seqtool.errors import DataError
from seqtool.text.messages import Message
from seqtool.text.stand_ins import StandIns
from seqtool.text.template import Template
from seqtool.text.tokenizer import Tokenizer

TEMPLATE_HINT = "Give --template a template that writes each turn the same way wherever it stands."
# A chat that no frame fits is rendered anew up to each answer, which takes time by the square of their number.
MAX_ANSWERS = 300


class Answer(NamedTuple):
    opener: int  # which of the chat's special tokens is the last before it, or -1
    header: str  # the text from that token, inclusive, up to the answer
    closer: int  # which special token ends its turn


class Layout(NamedTuple):
    """A chat's text, in which the template's special tokens are spelled by their aliases."""

    text: str
    specials: int
    answers: Sequence[Answer]


class Frame(NamedTuple):
    """What a template writes around the contents, for one sequence of roles. Its texts are format strings."""

    rendered: str
    layout: Layout

    def filled(self, contents: Sequence[str]) -> Layout:
        text, specials, answers = self.layout
        filled = [Answer(opener, header.format(*contents), closer) for opener, header, closer in answers]
        return Layout(text.format(*contents), specials, filled)


class ChatSettings(NamedTuple):
    template: str
    tool_template: str
    origin: str  # of the templates
    has_labels: bool
    last_answer: bool
    parse_special: bool
    append_eos: bool


class Layouts:
    def __init__(self, tokenizer: Tokenizer, template: Template, settings: ChatSettings) -> None:
        self._tokenizer, self._template, self._settings = tokenizer, template, settings
        self._special = tokenizer.special_pattern
        self._eos = tokenizer.named.get("eos_token", "")
        self._ending = self._eos if settings.append_eos else ""
        self._stand_ins = StandIns(tokenizer, template.source)
        self._slot_pattern = re.compile(rf"{tokenizer.secret}s(\d+)s")
        self._frame = functools.lru_cache(maxsize=1024)(self._make_frame)

    def of(self, messages: list[Message], tools: Any) -> Layout:
        calls_tools = any(message.get("tool_calls") for message in messages)
        if calls_tools and "tool_calls" not in self._template.source:
            hint = "Give --template a template that writes them."
            raise DataError("the chat has tool calls, which the chat template would leave out", hint=hint)
        text = self._ended(self._template.render(messages, tools))
        contents = [message["content"] for message in messages]
        if not calls_tools and all(map(self._fits_slot, contents)):
            frame = self._frame(tuple(message["role"] for message in messages))
            if frame and frame.rendered.format(*contents) == text:
                return frame.filled(contents)
            trimmed = [content.strip() for content in contents]
            if frame and frame.rendered.format(*trimmed) == text:
                return frame.filled(trimmed)
        return self._by_turns(messages, tools, text)

    def _fits_slot(self, content: Any) -> bool:
        return isinstance(content, str) and not (self._settings.parse_special and self._special.search(content))

    def _ended(self, text: str) -> str:
        return text if text.endswith(self._ending) else text + self._ending

    def _make_frame(self, roles: tuple[str, ...]) -> Frame | None:
        """Render these roles with a slot for each content. Return None if that does not show each answer's place."""
        slots = [f"{self._tokenizer.secret}s{number}s" for number in range(len(roles))]
        messages = [{"role": role, "content": slot} for role, slot in zip(roles, slots, strict=True)]
        try:
            text = self._ended(self._template.render(messages))
        except DataError:
            return None
        specials, spans = list(self._special.finditer(text)), []
        places = collections.defaultdict(list)
        for slot in self._slot_pattern.finditer(text):
            places[int(slot[1])].append(slot)
        for own in (places[turn] for turn in self._answering(messages)):
            closer = self._closer_after(text, specials, own[0].end()) if len(own) == 1 else None
            if closer is None:
                return None
            spans.append((own[0].start(), closer))

        def as_format(text: str) -> str:
            return self._slot_pattern.sub(r"{\1}", text.replace("{", "{{").replace("}", "}}"))

        aliased, count, answers = self._layout(text, specials, spans)
        answers = [answer._replace(header=as_format(answer.header)) for answer in answers]
        return Frame(as_format(text), Layout(as_format(aliased), count, answers))

    def _answering(self, messages: Sequence[Message]) -> list[int]:
        """Return the turns that get labels."""
        turns = [turn for turn, message in enumerate(messages) if message["role"] == "assistant"]
        return [] if not self._settings.has_labels else turns[-1:] if self._settings.last_answer else turns

    def _closer_after(self, text: str, specials: Sequence[re.Match[str]], end: int) -> int | None:
        """Return which special token ends the turn whose content ends here, if one plainly does."""
        closer = bisect.bisect_left(specials, end, key=re.Match.start)
        if closer == len(specials) or text[end : specials[closer].start()].strip():
            return None
        # A token that closes the answer may stand right before the one that closes the turn.
        is_eos_next = specials[closer][0] != self._eos and text.startswith(self._eos, specials[closer].end())
        return closer + 1 if is_eos_next and self._eos in self._tokenizer.aliases else closer

    def _by_turns(self, messages: list[Message], tools: Any, text: str) -> Layout:
        """Lay out any chat, by rendering it up to each answer and through it."""
        turns = self._answering(messages)
        if len(turns) > MAX_ANSWERS:
            cause = (
                f"the chat has {len(turns):,} answers, and with tools or such a template {MAX_ANSWERS} can be labelled"
            )
            raise DataError(cause, hint="Cut it into shorter chats, or label only the last with --last-answer.")
        if not self._settings.parse_special:
            (messages, tools), text = self._disarmed([messages, tools], text)
        specials = list(self._special.finditer(text))
        return self._layout(text, specials, [self._span(messages[: turn + 1], tools, text, specials) for turn in turns])

    def _disarmed(self, given: list[Any], text: str) -> tuple[list[Any], str]:
        """Return the messages and tools with stand-ins, and their text, whose special tokens are all the template's."""
        strict = self._stand_ins.for_beginnings(given)
        if strict == given:
            return given, text
        strict_text = self._ended(self._template.render(*strict))
        if self._stand_ins.restored(strict_text) == text:
            return strict, strict_text
        # The template works on the messages' text. That is safe if no special token comes of it.
        loose = self._stand_ins.for_tokens(given)
        loose_text = self._ended(self._template.render(*loose))
        is_safe = self._special.findall(loose_text) == self._special.findall(strict_text)
        if is_safe and self._stand_ins.restored(loose_text) == text:
            return loose, loose_text
        hint = "If the messages' special tokens are meant as such, add --parse-special."
        raise DataError("the chat template acts on a special token that a message spells", hint=hint)

    def _span(self, history: list[Message], tools: Any, text: str, specials: list[re.Match[str]]) -> tuple[int, int]:
        """Return where in the whole chat's text the last of these messages starts, and which special token ends it."""
        answer, turn = history[-1], len(history) - 1
        start = self._start(self._template.render(history[:-1], tools, prompt=True), text, specials)
        if start is None:
            raise _not_located(turn, "the template writes the turns before it differently once it follows")
        first = bisect.bisect_left(specials, start, key=re.Match.start)

        content = answer["content"]
        if isinstance(content, str) and not answer.get("tool_calls") and not answer.get("reasoning_content"):
            written = text[start : specials[first].start() if first < len(specials) else len(text)].rstrip()
            closer = self._closer_after(text, specials, start + len(written))
            for words in (content.rstrip(), content.strip()):
                if closer is not None and written.endswith(words):
                    return start + len(written) - len(words), closer

        through = self._template.render(history, tools)
        if not self._is_written(history, tools, through):
            raise _not_located(turn, "the template leaves it out", "The template may expect messages in another form.")
        own = list(self._special.finditer(self._ended(through) if self._ended(through) == text else through))
        closer = len(own) - 1
        if closer < first or own[-1].string[own[-1].end() :].strip():
            hint = "End the assistant's turn with {{ eos_token }} in a --template."
            raise _not_located(turn, "the template ends its turn with no special token", hint)
        # The last turn of a chat may end in another token than an earlier one does.
        has_same_tokens = closer < len(specials) and _spelled(own[:closer]) == _spelled(specials[:closer])
        if not has_same_tokens or (own[closer][0] != specials[closer][0] and _follows_token(own, closer)):
            raise _not_located(turn, "the template writes it differently once other turns follow")
        if not self._has_prompt:
            raise _not_located(turn, "the template ignores add_generation_prompt")
        return start, closer

    def _is_written(self, history: list[Message], tools: Any, text: str) -> bool:
        """Return whether the text changes with the last message's tool calls, or else with its content."""
        *earlier, answer = history
        key, blank = ("tool_calls", []) if answer.get("tool_calls") else ("content", "")
        if not answer[key] or (isinstance(answer[key], str) and answer[key].isspace()):
            return True
        try:
            return self._template.render([*earlier, answer | {key: blank}], tools) != text
        except DataError:
            return True

    def _start(self, prompt: str, text: str, specials: list[re.Match[str]]) -> int | None:
        """Return where the prompt ends in the whole text, from which the template may have left earlier thoughts."""
        # A prompt may begin the model's thoughts for it.
        for opening in (prompt, re.sub(r"<think>\s*(</think>\s*)?$|</think>\s*$", "", prompt)):
            own = list(self._special.finditer(opening))
            if _spelled(own) == _spelled(specials[: len(own)]):
                header, at = (opening[own[-1].start() :], specials[len(own) - 1].start()) if own else (opening, 0)
                if text.startswith(header, at):
                    return at + len(header)
        return None

    @functools.cached_property
    def _has_prompt(self) -> bool:
        """Whether the prompt for an answer includes whatever opens the assistant's turn."""
        question, answer = {"role": "user", "content": "?"}, {"role": "assistant", "content": self._tokenizer.secret}
        prompt, whole = self._template.render([question], prompt=True), self._template.render([question, answer])
        return prompt != self._template.render([question]) or whole[len(prompt) :].lstrip().startswith(
            answer["content"]
        )

    def _layout(self, text: str, specials: Sequence[re.Match[str]], spans: Sequence[tuple[int, int]]) -> Layout:
        def aliased(part: str) -> str:
            return self._stand_ins.restored(self._special.sub(lambda token: self._tokenizer.aliases[token[0]], part))

        answers = []
        for start, closer in spans:
            opener = bisect.bisect_right(specials, start, key=re.Match.end) - 1
            answers.append(
                Answer(opener, aliased(text[specials[opener].start() if opener >= 0 else 0 : start]), closer)
            )
        return Layout(aliased(text), len(specials), answers)


def _spelled(specials: Sequence[re.Match[str]]) -> list[str]:
    return [token[0] for token in specials]


def _follows_token(specials: Sequence[re.Match[str]], which: int) -> bool:
    """Return whether only white space lies between this special token and the one before."""
    return which > 0 and not specials[which].string[specials[which - 1].end() : specials[which].start()].strip()


def _not_located(turn: int, reason: str, hint: str = TEMPLATE_HINT) -> DataError:
    return DataError(f"the answer in message {turn} cannot be located: {reason}", hint=hint)
