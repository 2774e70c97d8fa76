"""Reading and writing vectors that users bring."""

import re
import statistics
import warnings
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open

from unprobe.arrays import write_blocks
from unprobe.corpus.source import Source, fault
from unprobe.edits.class_maps import ClassMaps
from unprobe.edits.projection import Projection
from unprobe.errors import UnprobeError, UnprobeWarning
from unprobe.linalg.rows import require_finite, spans
from unprobe.storage import atomic_path

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-?nan|-?inf")


@dataclass(frozen=True)
class Vectors:
    rows: np.ndarray
    words: list[str] | None = None
    has_header: bool = False
    """Whether a text file opened with word2vec's line of counts."""


def read_vectors(path: Path, key: str | None = None, encoding: str | None = None) -> Vectors:
    """`.npy`, `.npz`, `.safetensors`, or word2vec or GloVe text. `key` names the array in a file of several."""
    if not path.is_file():
        raise UnprobeError(f"There is no file {path}.")
    kind = path.suffix.lower()
    if kind in (".pkl", ".pickle", ".pt", ".pth", ".bin"):
        raise UnprobeError(f"{path.name} is a pickle or binary file, which is not opened. Save it as .npy or as text.")
    if key is not None and kind not in (".npz", ".safetensors"):
        raise UnprobeError(f"--key applies to .npz and .safetensors files, not {path.name}.")
    if kind in (".npy", ".npz", ".safetensors"):
        vectors = Vectors(_read_array(path, key))
    else:
        vectors = _read_text(path, encoding)
    return _checked(vectors, path.name)


def checked_vectors(array: object) -> Vectors:
    """From an array, a data frame or a tensor."""
    if isinstance(array, torch.Tensor):
        array = (array.float() if array.dtype == torch.bfloat16 else array).detach().cpu()
    return _checked(Vectors(np.asarray(array)), "vectors")


def _checked(vectors: Vectors, name: str) -> Vectors:
    rows = vectors.rows
    if rows.ndim != 2 or 0 in rows.shape or rows.dtype.kind not in "fiu":
        raise UnprobeError(f"{name} must hold numbers in shape (rows, dimensions), not {rows.dtype} {rows.shape}.")
    require_finite(rows, name)
    return vectors


def _chosen(path: Path, names: Iterable[str], key: str | None) -> str:
    names = list(names)
    if key in names or (key is None and len(names) == 1):
        return key or names[0]
    raise UnprobeError(f"{path.name} holds the arrays {', '.join(names) or '(none)'}. Name one with --key.")


def _read_array(path: Path, key: str | None) -> np.ndarray:
    try:
        if path.suffix.lower() == ".safetensors":
            with safe_open(str(path), "pt") as stored:
                tensor = stored.get_tensor(_chosen(path, stored.keys(), key))
            return (tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor).numpy()
        found = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(found, np.ndarray):
            return found
        with found:
            return found[_chosen(path, found.files, key)]
    except UnprobeError:
        raise
    except (ValueError, EOFError, SafetensorError, zipfile.BadZipFile) as error:
        raise UnprobeError(f"{path.name} is damaged, or is not a plain {path.suffix} file of numbers.") from error


def _numbers(fields: list[str]) -> np.ndarray | None:
    try:
        return np.array(fields, dtype=np.float32)
    except ValueError:
        return None


def _fields(line: str) -> list[str]:
    """Only spaces and tabs divide: a no-break space is a word in some files."""
    return [field for field in line.replace("\t", " ").split(" ") if field]


def _counts_and_width(head: list[str]) -> tuple[int | None, int]:
    """From word2vec's line of counts or, as a word may hold spaces, from the numbers that most lines end with."""
    if len(first := _fields(head[0])) == 2 and all(field.isascii() and field.isdigit() for field in first):
        return int(first[0]), int(first[1])
    widths = [len(list(takewhile(_NUMBER.fullmatch, reversed(_fields(line)[1:])))) for line in head]
    return None, statistics.mode(widths)


def _word_in(line: str, fields: list[str], width: int) -> str | None:
    """None where its last part may be a number of the vector, as in a ragged row."""
    *others, last = parts = fields[:-width]
    is_set_apart = _fields(line.partition("\t")[0]) == parts
    are_all_whole = all(field.lstrip("-").isdigit() for field in fields[-width:])
    if others and _NUMBER.fullmatch(last) and not is_set_apart and (are_all_whole or not last.isdigit()):
        return None
    return " ".join(parts)


def _read_text(path: Path, encoding: str | None) -> Vectors:
    source = Source.from_path(path, encoding)
    (count, width), words, rows = _counts_and_width(source.head), [], []
    lines = ((number, line, fields) for number, line in source.lines() if (fields := _fields(line)))
    for number, line, fields in islice(lines, count is not None, None):
        values = _numbers(fields[-width:]) if 0 < width < len(fields) else None
        if values is None or (word := _word_in(line, fields, width)) is None:
            raise fault(path.name, number, f"expected a word and {width or 'some'} numbers, between spaces.")
        words.append(word)
        rows.append(values)
    if not rows:
        raise UnprobeError(f"{path.name} has no vectors.")
    if count is not None and count != len(rows):
        raise UnprobeError(f"{path.name} has {len(rows)} vectors where its first line says {count}.")
    if doubtful := [word for word in words if re.search(r" \d+$", word)]:
        text = (
            f"{path.name}: {len(doubtful):,} words are taken to end in a space and a number, such as {doubtful[0]!r}."
        )
        warnings.warn(text, UnprobeWarning, stacklevel=2)
    vectors = Vectors(np.stack(rows), words, count is not None)
    if not vectors.has_header and _numbers(words) is not None:
        _check_numbers_are_names(path, words, vectors.rows)
    return vectors


def _check_numbers_are_names(path: Path, words: list[str], rows: np.ndarray) -> None:
    """The nodes of a graph are often numbered. Otherwise, a line that starts with a number is a row of a matrix."""
    are_ids = all(word.isdigit() for word in words) and len(set(words)) == len(words)
    if not are_ids or (rows == rows.round()).all():
        raise UnprobeError(
            f"{path.name}: each line starts with a number, not a word. Save a bare matrix as .npy. "
            "If those numbers are names, put a line with the counts of vectors and dimensions first."
        )
    text = f"{path.name}: the whole number that starts each line is taken as its name, and not as a dimension."
    warnings.warn(text, UnprobeWarning, stacklevel=2)


def cleaned_path(vectors: Vectors, folder: Path) -> Path:
    return folder / ("cleaned.npy" if vectors.words is None else "cleaned.txt")


def write_cleaned(vectors: Vectors, edit: Projection | ClassMaps, path: Path, labels: np.ndarray | None = None) -> None:
    """In at least float32: half precision would round part of the concept back in."""
    rows, dtype = vectors.rows, np.promote_types(vectors.rows.dtype, np.float32)
    if rows.shape[1] != edit.dim:
        raise UnprobeError(f"The eraser is for {edit.dim} dimensions, and the vectors have {rows.shape[1]}.")
    blocks = (edit(rows[span].astype(dtype), None if labels is None else labels[span]) for span in spans(len(rows)))
    if vectors.words is None:
        write_blocks(path, rows.shape, dtype, blocks)
        return
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        if vectors.has_header:
            file.write(f"{len(rows)} {rows.shape[1]}\n")
        for word, row in zip(vectors.words, (row for block in blocks for row in block.tolist()), strict=True):
            # After a space, the end of a word such as "Web 2.0" would pass for a number of its vector.
            ends_in_number = " " in word and _NUMBER.fullmatch(word.rpartition(" ")[2])
            file.write(word + ("\t" if ends_in_number else " ") + " ".join(f"{value:.9g}" for value in row) + "\n")
