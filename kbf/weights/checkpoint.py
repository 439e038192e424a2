"""Which files make up a checkpoint, and whether all of it is there."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import ConfigDict

from kbf.canonical import MAX_DOCUMENT_BYTES, parse_document
from kbf.errors import InputError, InvalidDataError
from kbf.evidence.checks import require
from kbf.records import Name, Record, Sentence
from kbf.weights.safetensors import Tensor, read_tensors

_INDEX_SUFFIX = ".safetensors.index.json"
_SHARD = re.compile(r"(?P<stem>.*)-(?P<number>[0-9]{1,6})-of-(?P<count>[0-9]{1,6})\.safetensors")
_COMMIT = re.compile(r"[0-9a-f]{40}")


class _Index(Record):
    model_config = ConfigDict(alias_generator=None, extra="ignore")

    weight_map: dict[Sentence, Name]


def checkpoint_tensors(path: Path) -> list[Tensor]:
    """The tensors of a folder, an index or a single file, in the order of their bytes."""
    if path.is_dir():
        tensors = _from_folder(path)
    elif not path.is_file():
        raise InputError(f"{path} is neither a file nor a folder")
    elif path.name.endswith(_INDEX_SUFFIX):
        tensors = _from_index(path)
    elif (shard := _SHARD.fullmatch(path.name)) and int(shard["count"]) > 1:
        raise InputError(f"{path.name} is only one shard; give the folder that holds them all")
    else:
        tensors = read_tensors(path)
    require(tensors, f"{path} holds no tensors")
    return tensors


def hub_commit(files: Iterable[Path]) -> str | None:
    """The commit that Hugging Face's client noted for all of these files. It proves nothing."""
    commits = {_noted_commit(file) for file in files}
    return commits.pop() if len(commits) == 1 else None


def read_limited(path: Path) -> bytes:
    require(
        path.stat().st_size <= MAX_DOCUMENT_BYTES,
        f"{path.name} is larger than {MAX_DOCUMENT_BYTES >> 20} MiB",
    )
    return path.read_bytes()


def _from_folder(folder: Path) -> list[Tensor]:
    # Hidden files include the `._` twins that macOS leaves on copying.
    names = sorted(file.name for file in folder.iterdir() if not file.name.startswith("."))
    indexes = [name for name in names if name.endswith(_INDEX_SUFFIX)]
    files = [name for name in names if name.lower().endswith(".safetensors")]
    if len(indexes) > 1:
        raise InputError(f"{folder} holds several checkpoints; give one of {indexes}")
    if indexes:
        tensors = _from_index(folder / indexes[0])
        # Loaders differ on which of the two they take.
        whole = indexes[0].removesuffix(".index.json")
        if whole in files and all(tensor.file.name != whole for tensor in tensors):
            raise InputError(f"{folder} holds two checkpoints; give {whole} or {indexes[0]}")
        return tensors
    if not files:
        raise InputError(
            f"{folder} holds no .safetensors file. Pickles (.bin, .pt) are never loaded,"
            " and GGUF is not read"
        )
    _check_numbering(files)
    return _from_files(folder, files)


def _from_index(path: Path) -> list[Tensor]:
    require(path.is_file(), f"{path.name} is not a file")
    listed = _Index.from_json(parse_document(read_limited(path), path.name), path.name).weight_map
    files = sorted(set(listed.values()))
    for name in files:
        require(Path(name).name == name, f"{path.name} names {name}, which is outside its folder")
    tensors = _from_files(path.parent, files)
    found = {tensor.name: tensor.file.name for tensor in tensors}
    for name, file in listed.items():
        require(
            found.get(name) == file, f"{path.name} puts tensor {name} in {file}, which lacks it"
        )
    return tensors


def _from_files(folder: Path, names: Sequence[str]) -> list[Tensor]:
    tensors: dict[str, Tensor] = {}
    for name in names:
        require(name.isprintable(), f"the file name {name!r} is not printable")
        require((folder / name).is_file(), f"the shard {name} is missing")
        for tensor in read_tensors(folder / name):
            if (first := tensors.setdefault(tensor.name, tensor)) is not tensor:
                raise InvalidDataError(
                    f"tensor {tensor.name} is repeated: in {first.file.name} and in {name}"
                )
    return list(tensors.values())


def _check_numbering(names: Sequence[str]) -> None:
    """With no index, only the files' names can tell that one is missing."""
    shards = [shard for name in names if (shard := _SHARD.fullmatch(name))]
    for (stem, count), found in Counter((s["stem"], int(s["count"])) for s in shards).items():
        require(found >= count, f"a shard is missing: {stem!r} has {found} of its {count} files")


def _noted_commit(file: Path) -> str | None:
    note = file.parent / ".cache" / "huggingface" / "download" / f"{file.name}.metadata"
    folder = file.parent.resolve()
    if note.is_file():
        commit = read_limited(note)[:40].decode(errors="replace")
    else:
        commit = folder.name if folder.parent.name == "snapshots" else ""
    return commit if _COMMIT.fullmatch(commit) else None
