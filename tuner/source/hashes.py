"""Hashes of text and of code."""

import hashlib
from functools import lru_cache

from tuner.source.macros import STRING_OR_COMMENT


@lru_cache(maxsize=256)
def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@lru_cache(maxsize=256)
def code_hash(source: str) -> str:
    """A hash that comments, blank lines and indentation do not change."""
    code = STRING_OR_COMMENT.sub(lambda match: match[1] or " ", source)
    lines = (line.strip() for line in code.splitlines())
    return text_hash("\n".join(line for line in lines if line and not line.startswith("#line")))
