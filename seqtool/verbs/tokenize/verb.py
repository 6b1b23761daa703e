import contextlib
import hashlib
import json

import pyarrow as pa

from seqtool.data import verbatim
from seqtool.data.types import ColumnType
from seqtool.errors import SeqtoolError, UsageError, shell_word
from seqtool.options.kinds import COLUMN, FILE, FLAG, NAME, option
from seqtool.plan.planner import Planner
from seqtool.runtime.resources import Resources
from seqtool.text import files
from seqtool.text.columns import TextSettings
from seqtool.text.layout import ChatSettings
from seqtool.text.tokenizer import Tokenizer, load
from seqtool.verbs.base import Example, Verb
from seqtool.verbs.tokenize.stage import TokenizeStage, warm_up

TEXT_TYPES = (pa.string(), pa.large_string(), pa.null())
CHAT_NAMES = ("messages", "conversations")
# Where several columns could be meant.
USUAL_NAMES = ("text", *CHAT_NAMES)
# A smaller input is opened at once.
WARM_UP_BYTES = 1 << 20


class Tokenize(Verb):
    """Turn texts or chats into token ids.

    The ids are those of `transformers`, never cut or padded. Text that spells a special token stays text. A column of
    messages, each with `role` and `content` or ShareGPT's `from` and `value`, goes through the chat template. It needs
    the extra `text`.
    """

    name = "tokenize"
    warms_up = True
    examples = (
        Example(
            "tokenize --tokenizer samples/model --append-eos",
            {"text": ["the tide"]},
            {"text": ["the tide"], "input_ids": [[83, 258, 256, 485, 1000]]},
        ),
    )

    tokenizer: str | None = option(
        files.TOKENIZER_NAME, "A tokenizer.json, a folder that holds one, or a name on the Hugging Face Hub."
    )
    column: str | None = option(
        COLUMN, "The texts or chats. By default the only such column, or else `text` or `messages`.", short="-c"
    )
    as_: str = option(NAME, "The column for the ids.", default="input_ids")
    replace: bool = option(FLAG, "Let a new column replace one of its name.", default=False)
    no_special: bool = option(FLAG, "Leave out the tokens that the tokenizer puts around a text.", default=False)
    append_eos: bool = option(FLAG, "End each row with the tokenizer's end token.", default=False)
    parse_special: bool = option(FLAG, "Let text that spells a special token become that token.", default=False)
    labels_as: str | None = option(
        NAME, "Write labels: the ids of each answer and of the token that ends it, and -100 elsewhere."
    )
    last_answer: bool = option(FLAG, "Label only the last answer of each chat.", default=False)
    template: str | None = option(FILE._replace(metavar="F"), "A Jinja chat template, in place of the tokenizer's.")
    tools: str | None = option(COLUMN, "Each chat's tool definitions. By default the column `tools`, if there is one.")

    def check(self) -> None:
        self.require("tokenizer")
        self.only_with(self.labels_as, "--labels-as", "last_answer")
        if self.labels_as == self.as_:
            raise UsageError(f"the step writes {self.as_!r} twice")

    @property
    def results_version(self) -> str:
        tokenizer = load(str(self.tokenizer))
        return json.dumps(tokenizer.provenance(tokenizer.engine_class))

    def warm_up(self, input_bytes: int, resources: Resources) -> None:
        # Planning reports any fault, and downloads what is missing.
        with contextlib.suppress(SeqtoolError):
            if input_bytes >= WARM_UP_BYTES and files.is_at_hand(str(self.tokenizer)):
                is_chat = bool(self.given("labels_as", "template", "tools")) or self.column in CHAT_NAMES
                warm_up(load(str(self.tokenizer)), is_chat, self.parse_special, input_bytes, resources)

    def plan(self, planner: Planner) -> None:
        column = self.column or self._default_column(planner)
        kind = planner.find(column)
        if not _is_text(kind) and not (kind.is_sequence and (_is_chat(kind) or kind.element in TEXT_TYPES)):
            hint = "A chat is a list of messages with `role` and `content`, or `from` and `value`."
            raise UsageError(f"the step needs texts or chats, and this is {kind}", hint=hint, column=column)
        self.only_with(kind.is_sequence, "a column of chats", "labels_as", "template", "tools")
        writes = [planner.new_name(name, self.replace) for name in (self.as_, self.labels_as) if name]
        tokenizer = load(str(self.tokenizer))
        end = [tokenizer.end_id] if self.append_eos else []
        provenance = {"tokenizer": tokenizer.name, **tokenizer.provenance(tokenizer.engine_class)}
        if kind.is_sequence:
            reads, settings = [column, *self._tools_column(planner)], self._chat_settings(tokenizer)
            # A step that changes a column, or joins rows, leaves its verbatim twin behind.
            intact = [name for name in reads if name in planner.untouched and name not in planner.left_out]
            twins = [verbatim.PREFIX + name for name in intact if verbatim.PREFIX + name in planner.types]
            stage = TokenizeStage(planner.step, tokenizer, settings, [*reads, *twins], writes)
            planner.passed_over.update(reads)
            provenance["template_sha256"] = hashlib.sha256(settings.template.encode()).hexdigest()
        else:
            before, after = ([], []) if self.no_special else (tokenizer.before, tokenizer.after)
            around = TextSettings(tuple(before), tuple(after if after[-1:] == end else after + end), self.parse_special)
            stage = TokenizeStage(planner.step, tokenizer, around, [column], writes)
        planner.add(stage, dict.fromkeys(writes, ()), drops=False)
        planner.provenance |= dict.fromkeys(writes, provenance)

    def _default_column(self, planner: Planner) -> str:
        chats = [name for name in planner.visible if _is_chat(planner.types[name])]
        texts = [name for name in planner.visible if _is_text(planner.types[name])]
        names = chats if self.given("labels_as", "template", "tools") and chats else texts + chats
        usual = [name for name in USUAL_NAMES if name in names]
        if usual or len(names) == 1:
            return (usual or names)[0]
        if names:
            cause = f"there are several columns of text: {', '.join(map(repr, names))}"
            raise UsageError(cause, hint=f"Choose with -c {shell_word(names[0])}.")
        listing = ", ".join(f"{name!r} ({planner.types[name]})" for name in planner.visible) or "none"
        raise UsageError("there is no column of texts or chats", hint=f"The columns are: {listing}.")

    def _tools_column(self, planner: Planner) -> list[str]:
        tools = self.tools or ("tools" if "tools" in planner.visible else None)
        if tools and not (planner.find(tools).is_sequence or _is_text(planner.find(tools))):
            raise UsageError(f"tools are a list or JSON text, and this is {planner.find(tools)}", column=tools)
        return [tools] if tools else []

    def _chat_settings(self, tokenizer: Tokenizer) -> ChatSettings:
        sources = {"default": files.read_text(self.template)} if self.template else tokenizer.templates
        if "default" not in sources:
            hint = "Give one with --template FILE, or use the tokenizer of an instruction-tuned model."
            raise UsageError(f"the tokenizer {tokenizer.name!r} has no chat template", hint=hint)
        return ChatSettings(
            template=sources["default"],
            tool_template=sources.get("tool_use", sources["default"]),
            origin=self.template or tokenizer.name,
            has_labels=self.labels_as is not None,
            last_answer=self.last_answer,
            parse_special=self.parse_special,
            append_eos=self.append_eos,
        )


def _is_text(kind: ColumnType) -> bool:
    return not kind.is_sequence and kind.element in TEXT_TYPES


def _is_chat(kind: ColumnType) -> bool:
    is_list_of_objects = kind.is_sequence and not kind.cell_shape and pa.types.is_struct(kind.element)
    return is_list_of_objects and any(field.name in ("role", "from") for field in kind.element)
