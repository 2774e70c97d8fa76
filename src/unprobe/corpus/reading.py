"""`read_corpus`: from a path or Python data to a Corpus."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unprobe.corpus.corpus import Corpus, as_written, assemble
from unprobe.corpus.folders import check_unpacked, claim_splits, is_zip, open_folder
from unprobe.corpus.formats import FILE_FORMATS, RELEASE_FORMATS
from unprobe.corpus.memory import read_objects
from unprobe.corpus.options import Options
from unprobe.corpus.part import Part
from unprobe.corpus.source import Source, refuse_by_name
from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError


def read_corpus(
    path: str | os.PathLike[str] | Any,
    format: str | None = None,
    encoding: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    word_column: str | None = None,
    sentence_column: str | None = None,
    text_column: str | None = None,
    quality: str | None = None,
    language: str | None = None,
    seed: int = 0,
    verbatim: bool = False,
) -> Corpus:
    """Read a corpus. An option that does not apply to its format is an error.

    Args:
        path: A file, a folder of splits or a zip; a list of records or a dict of such lists by split; or a
            Hugging Face `Dataset` or `DatasetDict`.
        format: The name of a format, where the content does not settle it.
        encoding: Of files that are not UTF-8 and have no byte-order mark.
        columns: A name for each column of the file, `_` to skip one. For records, the fields to read.
        word_column: The column of words, or of lists of words.
        sentence_column: The column whose value changes where a sentence ends.
        text_column: The column of whole texts, for a sentence-level corpus.
        quality: "gold" (the default) or "silver", in a PMB or sem-0.1.0 release.
        language: Which language of a PMB release to read, such as "en".
        seed: For cutting the splits that the corpus lacks.
        verbatim: Keep the blanks and line breaks round each whole text.

    Example:
        >>> corpus = read_corpus([{"tokens": ["Owls", "hoot"], "pos": ["NOUN", "VERB"]}])
        >>> corpus.labels("pos", "train").tolist()
        ['NOUN', 'VERB']
    """
    options = Options.model_construct(
        format=format,
        encoding=encoding,
        columns=columns,
        word_column=word_column,
        sentence_column=sentence_column,
        text_column=text_column,
        quality=quality,
        language=language,
    )
    options.check()
    if isinstance(seed, bool) or not isinstance(seed, int) or seed < 0:
        raise UnprobeError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    if format is not None and format not in FILE_FORMATS:
        raise UnprobeError(f"Unknown format {format!r}. The formats are {name_some(FILE_FORMATS, 20)}.")
    corpus = _read(path, options, seed)
    return as_written(corpus) if verbatim else corpus


def _read(path: Any, options: Options, seed: int) -> Corpus:
    format, encoding = options.format, options.encoding
    if not isinstance(path, str | os.PathLike):
        return assemble("data", read_objects(path, options), seed)
    if not os.fspath(path):
        raise UnprobeError("The path of the corpus is empty.")
    location = Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100 (a link keeps its own name)
    if not location.is_dir():
        source = Source.from_path(path, encoding)
        refuse_by_name(source.name)
        if not is_zip(location):
            return assemble(source.name, [(None, _read_file(source, options))], seed)
    with open_folder(location, encoding) as folder:
        for name, release in RELEASE_FORMATS.items():
            if name == format or (format is None and release.recognise(folder)):
                options.allow_only(("format", "encoding", *release.options), f"{folder.name}, read as {name}")
                return assemble(folder.name, [(None, release.read(folder, options))], seed)
        files, notes = claim_splits(folder)
        folder.check_size(source for _, source in files)
        return assemble(folder.name, [(split, _read_file(source, options)) for split, source in files], seed, notes)


def _read_file(source: Source, options: Options) -> Part:
    check_unpacked(source.name, source.unpacked_size())
    if not source.head:
        raise UnprobeError(f"{source.name} is empty.")
    name = options.format or next(name for name, format in FILE_FORMATS.items() if format.recognise(source, options))
    options.allow_only(("format", "encoding", *FILE_FORMATS[name].options), f"{source.name}, read as {name}")
    return FILE_FORMATS[name].read(source, options)
