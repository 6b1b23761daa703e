"""What each verb means, in plain lists. A definition takes a table and a verb object, and returns a table."""

import importlib
import pkgutil

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
