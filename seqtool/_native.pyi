OP_CUTS: dict[str, int]
PRIMITIVES: str
OPERATIONS: str
NUMBERS: str

def __getattr__(name: str) -> int: ...  # a constant of SEQ_EXPORT
def call(name: str, arguments: tuple[object, ...], /) -> None: ...
def address(array: object, /) -> int: ...
