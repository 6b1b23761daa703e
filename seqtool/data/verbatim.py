"""Hidden columns that hold a JSON input's tool calls and tools as they were written, as a text for each row.

A column gives all its objects the same keys, in one order and with one type each. A chat template would print that.
"""

PREFIX = "<verbatim JSON of> "
# Under these keys, the objects in a list have the user's own keys.
FREE_KEYS = frozenset({"tool_calls", "function", "parameters"})
