"""Replaces what could become a special token in messages, for as long as a template works on them."""

import re
from typing import Any

from seqtool.text.tokenizer import Tokenizer


class StandIns:
    def __init__(self, tokenizer: Tokenizer, template: str) -> None:
        self._secret, self._tokens = tokenizer.secret, tokenizer.special_pattern
        self._stand_in = re.compile(rf"{self._secret}e((?:[0-9a-f]{{2}})+)_")
        firsts = {token[0] for token in tokenizer.aliases if not token[0].isalnum() and not token[0].isspace()}
        # The template may look for its own tags, such as </think>.
        tags = set(re.findall(r"<[^<>\s]+>", template))
        harmless = [tag for tag in tags if not any(tag in token for token in tokenizer.aliases)]
        self._beginnings = re.compile(f"{self._tokens.pattern}|(?!{_any_of(harmless)})(?:{_any_of(list(firsts))})")

    def for_tokens(self, value: Any) -> Any:
        """Return messages or tools with a stand-in for each special token that their text spells."""
        return self._replaced(self._tokens, value)

    def for_beginnings(self, value: Any) -> Any:
        """Also replace each character that could begin one, since a template may join texts or cut parts out."""
        return self._replaced(self._beginnings, value)

    def restored(self, text: str) -> str:
        return self._stand_in.sub(lambda stand_in: bytes.fromhex(stand_in[1]).decode(), text)

    def _replaced(self, pattern: re.Pattern[str], value: Any) -> Any:
        if isinstance(value, str):
            return pattern.sub(lambda found: f"{self._secret}e{found[0].encode().hex()}_", value)
        if isinstance(value, dict):
            return {self._replaced(pattern, key): self._replaced(pattern, entry) for key, entry in value.items()}
        return [self._replaced(pattern, entry) for entry in value] if isinstance(value, list) else value


def _any_of(texts: list[str]) -> str:
    return "|".join(map(re.escape, texts)) or "(?!)"
