"""The primitives that verbs are made of. Each module launches one, on either device, and knows no table or step."""
