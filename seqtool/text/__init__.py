"""Tokenizers and chat templates. The libraries of the extra `text` are imported only where they are used."""
