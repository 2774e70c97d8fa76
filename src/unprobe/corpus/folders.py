"""The files of a folder or zip, and which split each of them claims."""

import io
import os
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from unprobe.corpus.limits import check_unpacked
from unprobe.corpus.names import SPLIT_OF_FILE, canonical
from unprobe.corpus.source import Source, unpacked_name
from unprobe.corpus.wording import count, name_some
from unprobe.errors import UnprobeError

_NOT_DATA = re.compile(
    r"(readme|licen[cs]e|copying|notice|changelog|citation|contributing)\b.*|.*[_-]licen[cs]e(\.txt)?"
    r"|thumbs\.db|desktop\.ini|.*\.(md|rst|pdf|bib|cff|log|py|sh|toml|ya?ml)"
    r"|(dataset_(infos?|dict)|state)\.json|cache-\w+\.arrow"  # what Hugging Face keeps beside the data
    r"|_(success|metadata|common_metadata|(committed|started)_\d+)",  # and Spark
    re.IGNORECASE,
)
_PAPERWORK = re.compile(r"(^|/)(licenses|doc|src)/")
_SHARD = re.compile(r"-(\d+)-of-(\d+)(-[0-9a-f]{16})?")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_CCGBANK_FILE = re.compile(r"wsj_(\d\d)\d\d\.auto(\.\w+)?")
_CCGBANK_SECTIONS = {0: "dev", **dict.fromkeys(range(2, 22), "train"), 23: "test"}


@dataclass(frozen=True)
class Folder:
    name: str
    files: list[Source]  # sorted, and named by their path inside the folder
    location: PurePosixPath  # for releases, whose upper folders say what the files are
    declared_sizes: dict[str, int]

    @property
    def data_files(self) -> list[Source]:
        return list(filter(_may_be_data, self.files))

    def check_size(self, files: Iterable[Source]) -> None:
        """A zip's own word will do, as `zipfile` holds each member to its declared size."""
        files = list(files)
        unpacked = (len(chunk) for file in files if unpacked_name(file.name) != file.name for chunk in file.chunks())
        check_unpacked(self.name, chain((self.declared_sizes.get(file.name, 0) for file in files), unpacked))

    def note_strays(self, unread: Iterable[Source]) -> list[str]:
        """A note on files that could hold data but have no place in a release."""
        names = [file.name for file in unread if _may_be_data(file) and not _PAPERWORK.search(file.name)]
        if rivals := name_some(name for name in names if _claim(name.rpartition("/")[2], 0)):
            raise UnprobeError(f"{self.name} holds both a release and splits ({rivals}). Give the path of one.")
        note = f"{count(len(names), 'file')} outside the release's layout went unread: {name_some(names)}."
        return [note] if names else []


def _may_be_data(file: Source) -> bool:
    return not _NOT_DATA.fullmatch(file.name.rpartition("/")[2])


def is_zip(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


@contextmanager
def open_folder(path: Path, encoding: str | None) -> Iterator[Folder]:
    """List a folder or a zip. Nothing is extracted to disk."""
    if path.is_dir():
        files = [Source(name, partial(_open_file, path / name), encoding) for name in sorted(_walk(path))]
        yield Folder(path.name, files, PurePosixPath(path.as_posix()), {})
        return
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        raise UnprobeError(f"{path.name} is a damaged zip: {error}.") from None
    with archive:
        members = [m for m in archive.infolist() if not m.filename.endswith("/") and not _is_hidden(m.filename)]
        sizes = {member.filename: member.file_size for member in members}
        if len(sizes) < len(members):
            raise UnprobeError(f"{path.name} holds two files of the same name.")
        files = [Source(name, partial(archive.open, name), encoding) for name in sorted(sizes)]
        yield Folder(path.name, files, PurePosixPath(path.stem), sizes)


def _open_file(path: Path) -> io.FileIO:
    if not path.is_file():
        raise OSError("it is a broken link, or not a regular file")
    return io.FileIO(path)


def _walk(root: Path) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise UnprobeError(f"{error.filename} cannot be read: {error.strerror}.")

    visited = set()
    for folder, subfolders, files in os.walk(root, onerror=fail, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not _is_hidden(name))
        inside = Path(folder).relative_to(root)
        yield from ((inside / name).as_posix() for name in files if not _is_hidden(name))


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "~$", "__MACOSX")) and part not in (".", "..") for part in name.split("/"))


def partitions_of(file: Source) -> dict[str, str]:
    """The columns that its folders give, as in `label=good/part-0.parquet`."""
    parts = (part.partition("=") for part in PurePosixPath(file.name).parent.parts)
    return {
        canonical(unquote(key)): "" if value == _NO_PARTITION else unquote(value)
        for key, equals, value in parts
        if key and equals
    }


def without_values(name: str) -> str:
    """A file's name for a note. Its folders may hold the values of a private column."""
    return re.sub(r"=[^/]*/", "=*/", name)


def _require_every_shard(folder: str, files: list[Source]) -> None:
    shards = ((file.name, found) for file in files if (found := _SHARD.search(file.name)))
    present = Counter((_SHARD.sub("", name), int(found[2])) for name, found in shards)
    for (name, expected), number in present.items():
        if number != expected:
            raise UnprobeError(f"{folder}: {name} comes in {expected} pieces, but {number} are there.")


def claim_splits(folder: Folder) -> tuple[list[tuple[str | None, Source]], list[str]]:
    """The files to read, each with its split if its name gives one, and notes on the rest."""
    if not (files := folder.data_files):
        raise UnprobeError(f"{folder.name} holds no data files.")
    _require_every_shard(folder.name, files)
    if len(files) == 1:
        return [(None, files[0])], []
    if all(map(partitions_of, files)) and len({file.suffix for file in files}) == 1:
        # Otherwise the files' own names, or plain folders above them, may give the splits.
        for key in partitions_of(files[0]):
            values = [partitions_of(file).get(key, "") for file in files]
            splits = [SPLIT_OF_FILE.get(value.lower()) for value in values]
            if None not in splits:
                return list(zip(splits, files, strict=True)), []
            if len(set(splits) - {None}) > (0 if key == "split" else 1):
                cause = f"the {key} {values[splits.index(None)]!r} is not train, dev or test"
                raise UnprobeError(f"{folder.name}: {cause}. Rename that folder, or move it out.")
    shared = len(PurePosixPath(os.path.commonpath([file.name.lstrip("/") for file in files])).parts)
    # A UD treebank ships the raw text of each split beside its annotation.
    raw = {file.name.removesuffix(".conllu") + ".txt" for file in files if file.name.endswith(".conllu")}
    claims = {file.name: None if file.name in raw else _claim(file.name, shared) for file in files}
    chosen = [(claim[0], file) for file in files if (claim := claims[file.name])]
    if not chosen:
        if len({file.suffix for file in files}) > 1:
            cause = f"holds files of several kinds, and none is named train, dev or test ({name_some(claims)})"
            raise UnprobeError(f"{folder.name} {cause}. Give the path of one.")
        read = f"all {len(files):,} were read as one corpus: {name_some(map(without_values, claims))}"
        return [(None, file) for file in files], [f"No file is named train, dev or test, so {read}."]
    for split in dict.fromkeys(split for split, _ in chosen):
        rivals = {file.name: (claims[file.name], file.suffix) for claimed, file in chosen if claimed == split}
        if len(set(rivals.values())) > 1:
            cause = f"more than one file is named as the {split} split ({name_some(rivals)})"
            raise UnprobeError(f"{folder.name}: {cause}. Keep one in the folder, or give the path of a subfolder.")
    notes = []
    if any(_CCGBANK_FILE.fullmatch(PurePosixPath(file.name).name) for _, file in chosen):
        notes.append("CCGbank's usual splits were used: sections 02 to 21 train, 00 dev and 23 test.")
    elif len({PurePosixPath(without_values(file.name)).parent for _, file in chosen}) > len(
        {split for split, _ in chosen}
    ):
        notes.append("The names of a split's subfolders were not used. One such as label=good would give a column.")
    if unused := [name for name, claim in claims.items() if claim is None]:
        listed = name_some(map(without_values, unused))
        notes.append(f"{count(len(unused), 'file')} belonged to no split and went unread: {listed}.")
    return list(chosen), notes


def _claim(name: str, shared: int) -> tuple[str, str] | None:
    """The file's split, and the group of files that may share that split with it."""
    *parents, base = PurePosixPath(name.lstrip("/")).parts[shared:]
    if section := _CCGBANK_FILE.fullmatch(base):
        split = _CCGBANK_SECTIONS.get(int(section[1]))
        return (split, "/".join(parents[:-1])) if split else None
    for depth, parent in enumerate(parents):
        if parent.lower() in SPLIT_OF_FILE:
            return SPLIT_OF_FILE[parent.lower()], "/".join(parents[: depth + 1])
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", re.sub(r"(?<=[Tt]est)[AB]\b", lambda m: m[0].lower(), base))
    found = sorted({SPLIT_OF_FILE[word.lower()] for word in words if word.lower() in SPLIT_OF_FILE})
    if len(found) > 1:
        raise UnprobeError(f"{name} is named as more than one split ({name_some(found)}). Rename it.")
    return (found[0], _SHARD.sub("", name)) if found else None
