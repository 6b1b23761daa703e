"""Hugging Face tokenizers behind one call, for the samples, the tests and the benchmarks."""

GPT2 = "openai-community/gpt2"
BERT = "google-bert/bert-base-uncased"


def download(model):
    """The path of the model's tokenizer.json, fetched once from the Hugging Face Hub."""
    from huggingface_hub import hf_hub_download

    return hf_hub_download(model, "tokenizer.json")


def load(path, padding=None, truncation=None):
    """Something with `encode_batch`. The options are the library's own, which version 1 takes in a new way."""
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):
        tokenizer.padding = None if padding is None else tokenizers.Padding(**padding)
        tokenizer.truncation = None if truncation is None else tokenizers.Truncation(**truncation)
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if padding is not None:
        tokenizer.enable_padding(**padding)
    if truncation is not None:
        tokenizer.enable_truncation(**truncation)
    return tokenizer


def bare_ids(tokenizer, texts):
    """Each text's token ids, with no special tokens added."""
    return [encoding.ids for encoding in tokenizer.encode_batch(list(texts), add_special_tokens=False)]
