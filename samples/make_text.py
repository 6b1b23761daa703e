"""Makes the samples of raw text, and a small tokenizer. From the repository's root: python -m samples.make_text"""

import json
from pathlib import Path

from samples import tokenizer
from samples.make import HERE, paragraphs

MERGES = 744
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = """\
{% for message in messages %}
<|im_start|>{{ message.role }}
{{ message.content or '' }}
{%- for call in message.tool_calls or [] %}<call>{{ call.function | tojson }}</call>{% endfor %}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}
"""


def write_lines(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")


def write_model(folder, gpt2):
    """Write GPT-2's tokenizer, cut to its first merges, with tokens for chats."""
    size = 256 + MERGES
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    added = [{"id": number, "content": content, **flags} for number, content in enumerate(SPECIAL_TOKENS, size)]
    vocab = {piece: number for piece, number in gpt2["model"]["vocab"].items() if number < size}
    model = gpt2["model"] | {"type": "BPE", "vocab": vocab, "merges": gpt2["model"]["merges"][:MERGES]}
    write_lines(folder / "tokenizer.json", [gpt2 | {"added_tokens": added, "model": model}])
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|endoftext|>", "pad_token": "<|endoftext|>"}
    write_lines(folder / "tokenizer_config.json", [config])
    (folder / "chat_template.jinja").write_text(TEMPLATE, encoding="utf-8")


def turn(question, answer):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def main():
    write_model(HERE / "model", json.loads(Path(tokenizer.download(tokenizer.GPT2)).read_text(encoding="utf-8")))

    documents = paragraphs("docs.txt")
    longest = max(documents, key=len)
    write_lines(HERE / "web" / "a.jsonl", [{"text": text} for text in documents[:18]])
    write_lines(
        HERE / "web" / "b.jsonl", [{"text": text} for text in [*documents[18:], documents[0], f"{longest} End."]]
    )
    write_lines(HERE / "evals.jsonl", [{"text": documents[4]}])

    pairs = [pair.split("\n") for pair in paragraphs("chat.txt")]
    system = [{"role": "system", "content": "Answer briefly."}]
    chats = [system * (at % 4 == 0) + turn(*pairs[at]) + turn(*pairs[at + 1]) for at in range(0, len(pairs), 2)]
    listing = json.dumps([{"messages": chat} for chat in chats], indent=1, ensure_ascii=False)
    (HERE / "chats.json").write_text(listing + "\n", encoding="utf-8")
    # The rejected answer belongs to the question before.
    preferences = [
        {"chosen": turn(question, answer), "rejected": turn(question, pairs[at - 1][1])}
        for at, (question, answer) in enumerate(pairs)
    ]
    write_lines(HERE / "pairs.jsonl", preferences)


if __name__ == "__main__":
    main()
