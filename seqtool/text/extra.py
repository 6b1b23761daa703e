"""Imports the libraries of the extra `text`."""

import importlib
from typing import Any

from seqtool.errors import UsageError


def library(name: str) -> Any:
    """Import a module, or say how to install it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        cause = f"text needs the package {name.partition('.')[0]}: {error}"
        raise UsageError(cause, hint="Install it with: pip install 'seqtool[text]'") from None
