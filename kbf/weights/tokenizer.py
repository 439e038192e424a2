"""Hashes of what, beside the weights, decides the tokens that a model sees."""

import json
import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from kbf.canonical import bytes_id, content_id
from kbf.errors import InvalidDataError
from kbf.records import ContentId, Count, Record, first_problem
from kbf.weights.checkpoint import read_limited

_VOCABULARY_FILES = ("vocab.json", "vocab.txt", "tokenizer.model", "spiece.model", "tiktoken.model")

# Parsed, the largest tokenizers' merges alone would take over 100 MB.
_TEXTS = rb'[\s,]++|"(?:[^"\\]++|\\.)*+"'
_MERGES = re.compile(rb'"merges"\s*:\s*\[(?:%b|\[(?:%b)*+\])*+\]' % (_TEXTS, _TEXTS))


class TokenizerHashes(Record):
    vocabulary: ContentId | None = None
    tokenizer_json: ContentId | None = None
    chat_template: ContentId | None = None


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class _AddedToken(_Part):
    id: Count
    content: str


class _Model(_Part):
    vocab: dict[str, Count] | list[tuple[str, float]]
    """A Unigram model lists tokens with their scores, in the order of their ids."""


class _Tokenizer(_Part):
    model: _Model
    added_tokens: list[_AddedToken] | None = None


class _Settings(_Part):
    chat_template: str | list[Any] | dict[str, Any] | None = None


Part = TypeVar("Part", bound=_Part)


def hash_tokenizer(folder: Path) -> TokenizerHashes:
    """A hash is left out where the folder has no such file."""
    vocabulary: str | None
    if (path := folder / "tokenizer.json").is_file():
        data = read_limited(path)
        whole, data = bytes_id(data), _MERGES.sub(b'"merges":[]', data, count=1)
        vocabulary = _vocabulary_hash(_parse(_Tokenizer, data, path))
    else:
        vocabulary, whole = _hash_first(folder, *_VOCABULARY_FILES), None
    return TokenizerHashes(
        vocabulary=vocabulary, tokenizer_json=whole, chat_template=_template_hash(folder)
    )


def _vocabulary_hash(tokenizer: _Tokenizer) -> str:
    listed = tokenizer.model.vocab
    ids = listed if isinstance(listed, dict) else {token: n for n, (token, _) in enumerate(listed)}
    ids.update((token.content, token.id) for token in tokenizer.added_tokens or ())
    pairs = sorted((number, token) for token, number in ids.items())
    # For integers and strings this is the RFC 8785 form, and many times quicker to make.
    return bytes_id(json.dumps(pairs, ensure_ascii=False, separators=(",", ":")).encode())


def _template_hash(folder: Path) -> str | None:
    """From the first place that has one, so moving a template does not change its hash."""
    if found := _hash_first(folder, "chat_template.jinja"):
        return found
    for path in (folder / "chat_template.json", folder / "tokenizer_config.json"):
        if path.is_file() and (
            template := _parse(_Settings, read_limited(path), path).chat_template
        ):
            return (
                bytes_id(template.encode()) if isinstance(template, str) else content_id(template)
            )
    return None


def _hash_first(folder: Path, *names: str) -> str | None:
    present = (folder / name for name in names if (folder / name).is_file())
    return next((bytes_id(read_limited(path)) for path in present), None)


def _parse(shape: type[Part], data: bytes, path: Path) -> Part:
    try:
        return shape.model_validate_json(data)
    except ValidationError as error:
        raise InvalidDataError(f"{path.name} is malformed: {first_problem(error)!r}") from None
