"""From text to tokens, beside datatrove, the bare engine and `datasets`."""
