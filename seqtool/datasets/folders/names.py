"""What a name tells about a file or a folder."""

import re

from seqtool.formats import huggingface
from seqtool.options.formats import EXTENSIONS

_LAST_EXTENSIONS = [name[1:] for name in EXTENSIONS if name.count(".") == 1]
DATA_EXTENSION = rf"\.(?:{'|'.join(_LAST_EXTENSIONS)}|json|[ct]sv)"
COMPRESSION = r"\.(?:gz|gzip|zstd?|lz4|bz2|xz|zip)"
_FORMAT_NAME = re.compile(rf"\.(?:{'|'.join(_LAST_EXTENSIONS)}|json)(?:{COMPRESSION})?\Z", re.IGNORECASE)

_NOTES = (
    r"(?:readme|licen[cs]e|notes?|notice|changelog|changes|citation|copying|authors|todo)(?:(?:[-_.].*)?\.txt)?",
    r".*\.(?:md|rst|pdf|png|svg|cff|bib|pbtxt|ya?ml|toml|ini|cfg|py|pyc|sh|ipynb|dvc|jinja)",
    r"(?:vocab|merges|requirements)\.txt|meta\.pkl|(?:tokenizer|spiece)\.model|makefile",
)
_CHECKSUMS = (r".*\.(?:crc|md5|sha\d*|sig|asc)(?:sums?)?", r"(?:md5|sha\d*|check)sums?(?:\.txt)?")
_LEFTOVERS = (
    r".*(?:~|\.(?:bak\d*|backup|old|orig|swp|te?mp|partial|crdownload|download|incomplete|inprogress|lock|_copying_))",
    r"#.*#",
    # Dask calls its whole files 0.part, 1.part and so on.
    rf".*(?:{DATA_EXTENSION}|{COMPRESSION})\.(?:(?:\w+\.)?part|aria2|te?mp[-.]\w+)",
)
_OF_SYSTEMS = (r".*_\$folder\$", r"thumbs\.db|desktop\.ini|lost\+found|.*:zone\.identifier")
_CACHES = (
    # The results of `map` and `filter` in `datasets`.
    r"cache-[0-9a-f]{16}(?:_\d+_of_\d+)?\.arrow",
    # Megatron's sample indices, as it names them now and as it used to.
    r"[0-9a-f]{32}-\w+Dataset-.*(?:_index\.npy|description\.txt)",
    r"(?:.*_indexmap_.*|[0-9a-f]{32})_(?:doc|sample|shuffle)_idx\.npy|[0-9a-f]{32}\.dsc",
)
_NEVER_DATA = re.compile("|".join((*_NOTES, *_CHECKSUMS, *_LEFTOVERS, *_OF_SYSTEMS, *_CACHES)), re.IGNORECASE)
_LEFTOVER_FOLDER = re.compile(r"[^=]*(?:~|\.(?:bak\d*|backup|te?mp|incomplete))|lost\+found", re.IGNORECASE)


def is_hidden(name: str, is_folder: bool = False) -> bool:
    """Return whether the name begins with _ or a dot. As in Spark, a partition such as `_day=1` is not hidden."""
    return name.startswith(".") or (name.startswith("_") and not (is_folder and "=" in name))


def is_passed_over(name: str, is_folder: bool) -> bool:
    """Return whether the name alone shows that this is no part of a dataset's rows."""
    if is_hidden(name, is_folder):
        return True
    if is_folder:
        return _LEFTOVER_FOLDER.fullmatch(name) is not None
    return name in huggingface.SIDE_FILES or _NEVER_DATA.fullmatch(name) is not None


def is_named_as_format(path: str) -> bool:
    """Return whether the name has the extension of a format other than CSV."""
    return _FORMAT_NAME.search(path) is not None


def natural_key(name: str) -> str:
    """Return a key that sorts as the name does, except that numbers compare as numbers."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(40), name)
