"""Labels the ids of chats: an answer's tokens keep their ids, and all others are ignored by the loss."""

import functools
from collections.abc import Sequence

import numpy as np

from seqtool.data.column import HostArray
from seqtool.errors import DataError
from seqtool.text.engines import Ids
from seqtool.text.layout import Layout
from seqtool.text.tokenizer import Tokenizer

IGNORED = -100


class Labeller:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        special_ids = [tokenizer.added_ids[content] for content in tokenizer.aliases]
        # The model itself gives the unknown token. The last entry stands for all higher ids.
        self._is_special = np.zeros(max(special_ids, default=0) + 2, bool)
        end_id = tokenizer.added_ids.get(tokenizer.named.get("eos_token"))
        controls = [number for number in special_ids if number != tokenizer.unknown_id or number == end_id]
        self._is_special[controls] = True
        self._header_ids = functools.lru_cache(maxsize=64)(self._encode_header)

    def labels(self, layouts: Sequence[Layout], ids: Ids) -> HostArray:
        """Return a label for each id. A DataError's row is the chat's position."""
        values = ids.values
        labels = np.full(len(values), IGNORED, np.int32)
        places = np.flatnonzero(self._is_special.take(values, mode="clip"))
        firsts, specials, starts = places.searchsorted(ids.offsets).tolist(), places.tolist(), ids.offsets.tolist()
        # Views slice many times faster than arrays.
        source, target = values.data, labels.data
        for row, layout in enumerate(layouts):
            first = firsts[row]
            if firsts[row + 1] - first != layout.specials:
                cause = "the answers cannot be located: the tokenizer does not give the template's special tokens"
                raise DataError(cause, row=row)
            for opener, header, closer in layout.answers:
                start, stop = specials[first + opener] if opener >= 0 else starts[row], specials[first + closer] + 1
                expected = self._header_ids(header)
                if source[start : start + len(expected)].tolist() == expected:
                    start += len(expected)
                else:
                    start += self._tokens_within(expected, source[start:stop].tolist(), row)
                target[start:stop] = source[start:stop]
        return labels

    def _encode_header(self, header: str) -> list[int]:
        ids: list[int] = self._tokenizer.encoder(parse_special=False).encode([header]).values.tolist()
        return ids

    def _tokens_within(self, header: list[int], turn: list[int], row: int) -> int:
        """Count the turn's tokens that lie within its header, where the answer changes how the header's end is cut.

        A token of the header's last white space and the answer's first word belongs to the answer.
        """
        decode = self._tokenizer.decoder().decode
        count = next((at for at, (mine, theirs) in enumerate(zip(header, turn, strict=False)) if mine != theirs), 0)
        # Decoding starts a token early, since it may drop a text's first space.
        since = max(0, count - 1)
        text = decode(header[since:])
        while count < len(turn) - 1 and text.startswith(decode(turn[since : count + 1])):
            count += 1
        if text[len(decode(turn[since:count])) :].strip():
            cause = "an answer cannot be located: one token holds both its beginning and the template's text"
            raise DataError(cause, hint="Put a space or a line break before the answer, in a --template.", row=row)
        return count
