"""When two spellings name one model."""

import re
import unicodedata


def model_key(name: str) -> str:
    """The name without case, vendor prefix or punctuation. Versions stay apart: 4.1 is not 41."""
    bare = unicodedata.normalize("NFKC", name).casefold().strip().rstrip("/").rpartition("/")[2]
    # A separator between digits is part of the version, however it is spelled.
    parts = re.split(r"(?<=\d)[\W_]+(?=\d)", bare.replace("+", "plus"))
    return ".".join(re.sub(r"[\W_]", "", part) for part in parts) or bare
