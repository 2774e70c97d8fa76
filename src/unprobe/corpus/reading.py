"""`read_corpus`: from a path or Python data to a Corpus."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from unprobe.corpus import names
from unprobe.corpus.corpus import Corpus, as_written, assemble
from unprobe.corpus.folders import Folder, claim_splits, is_zip, open_folder, partitions_of, without_values
from unprobe.corpus.formats import FILE_FORMATS, RELEASE_FORMATS, parallel, workbook
from unprobe.corpus.layouts import interpret
from unprobe.corpus.mending import account_for_empty_texts
from unprobe.corpus.multi_label import unpack_labels
from unprobe.corpus.options import TABLE_OPTIONS, Options, with_commas
from unprobe.corpus.part import Part, joined
from unprobe.corpus.records import keep_fields, table_of_objects
from unprobe.corpus.source import Source
from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError
from unprobe.keywords import flat_names


def read_corpus(
    path: str | os.PathLike[str] | Any,
    format: str | None = None,
    encoding: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    word_column: str | None = None,
    sentence_column: str | None = None,
    text_column: str | Sequence[str] | None = None,
    span: str | Sequence[str | Sequence[str]] | None = None,
    arcs: bool = False,
    multi_label: str | None = None,
    quality: str | None = None,
    language: str | None = None,
    seed: int = 0,
    verbatim: bool = False,
    split_column: str | None = None,
    test_column: str | None = None,
    split_by: str | None = None,
    group_copies: bool = True,
    skip_empty_texts: bool = False,
) -> Corpus:
    """Read a corpus. An option that does not apply to its format is an error.

    Args:
        path: A file, a folder of splits or a zip; records, a data frame or a Hugging Face `Dataset`; or a dict of
            those by split.
        format: The name of a format, where the content does not settle it.
        encoding: Of files that are not UTF-8 and have no byte-order mark.
        columns: A name for each column of the file, `_` to skip one. For records, the fields to read.
        word_column, sentence_column: The columns of words or lists of words, and of sentence ids.
        text_column: The column of whole texts, for a sentence-level corpus, or two for pairs of texts.
        span: The columns of a span's first character and of the one after its last, or two such pairs.
        arcs: In CoNLL-U, take each word together with its head.
        multi_label: A column of several labels a row. Each label becomes a task, named COLUMN=LABEL.
        quality, language: Which part of a PMB or sem-0.1.0 release to read, such as "silver" and "en".
        seed: For cutting the splits that the corpus lacks.
        verbatim: Keep the blanks and line breaks round each whole text.
        split_column, test_column: The column of split names, or one that is true for the test rows.
        split_by: A column whose values, such as documents, no cut divides. A study resamples by it.
            "_" turns all grouping off.
        group_copies: Treat the copies and near copies of a text as one such group too.
        skip_empty_texts: Leave out the rows that have no text, with a note, in place of refusing them.

    Example:
        >>> corpus = read_corpus([{"tokens": ["Owls", "hoot"], "pos": ["NOUN", "VERB"]}])
        >>> corpus.labels("pos", "train").tolist()
        ['NOUN', 'VERB']
    """
    options = Options.model_construct(
        format=format, encoding=encoding, columns=columns, word_column=word_column, sentence_column=sentence_column,
        text_column=with_commas(text_column), split_column=split_column, test_column=test_column, split_by=split_by,
        quality=quality, language=language, span=None if span is None else flat_names(span),
        arcs=bool(arcs), multi_label=multi_label,
    )  # fmt: skip
    options.check()
    if isinstance(seed, bool) or not isinstance(seed, int) or seed < 0:
        raise UnprobeError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    name, whole = read_part(path, options)
    account_for_empty_texts(whole, skip_empty_texts)
    corpus = assemble(name, whole, seed, split_by, bool(group_copies))
    return as_written(corpus) if verbatim else corpus


def read_part(data: Any, options: Options) -> tuple[str, Part]:
    """The name and the sentences of a path, or of data in Python."""
    name, whole = read_path(data, options) if isinstance(data, str | os.PathLike) else ("data", _objects(data, options))
    unpack_labels(whole, options.multi_label)
    return name, whole


def _claiming(split: str | None, options: Options) -> tuple[str | None, Options]:
    """A column that the user names overrides the name of a file, which overrides a column found by its content."""
    if options.test_column or options.split_column not in (None, names.SKIP):
        return None, options
    return split, options.model_copy(update={"split_column": names.SKIP}) if split else options


def _objects(data: Any, options: Options) -> Part:
    options.allow_only(TABLE_OPTIONS, "data in memory")
    by_name, parts = data if isinstance(data, Mapping) else {"data": data}, []
    splits = [names.SPLIT_OF_FILE.get(str(key).lower()) for key in by_name]
    if by_name is data and (not splits or None in splits or len(set(splits)) < len(splits)):
        raise UnprobeError(f"A dict takes the keys train, dev and test, each once, not ({name_some(data, 10)}).")
    for split, (key, records) in zip(splits, by_name.items(), strict=True):
        claimed, own = _claiming(split, options)
        parts.append((claimed, interpret(keep_fields(table_of_objects(str(key), records), own.columns), own)))
    return joined(parts)


def read_path(path: str | os.PathLike[str], options: Options) -> tuple[str, Part]:
    """The corpus's name, and its sentences."""
    if options.format is not None and options.format not in (known := FILE_FORMATS | RELEASE_FORMATS):
        raise UnprobeError(f"Unknown format {options.format!r}. The formats are {name_some(known, 20)}.")
    if not os.fspath(path):
        raise UnprobeError("The path of the corpus is empty.")
    location = Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100 (a link keeps its own name)
    if not location.is_dir():
        source = Source.from_path(path, options.encoding)
        if workbook.recognise(source, options) or not is_zip(location):
            return source.name, joined([_read_file(None, source, options)])
    with open_folder(location, options.encoding) as folder:
        return folder.name, _read_folder(folder, options)


def _read_folder(folder: Folder, options: Options) -> Part:
    for name, release in RELEASE_FORMATS.items():
        if name == options.format or (options.format is None and release.recognise(folder)):
            options.allow_only(("format", "encoding", *release.options), f"{folder.name}, read as {name}")
            return joined([(None, release.read(folder, options))])
    with parallel.suggested(folder):
        files, notes = claim_splits(folder)
        folder.check_size(source for _, source in files)
        if files[0][0] and names.canonical(options.split_column or "") in partitions_of(files[0][1]):
            options = options.model_copy(update={"split_column": None})  # the folders have given it
        whole = joined([_read_file(split, source, options) for split, source in files])
    whole.notes += notes
    return whole


def _read_file(split: str | None, source: Source, options: Options) -> tuple[str | None, Part]:
    source.check()
    name = options.format or next(name for name, format in FILE_FORMATS.items() if format.recognise(source, options))
    if name not in FILE_FORMATS:
        raise UnprobeError(f"--format {name} reads several files, so give the folder that holds {source.name}.")
    options.allow_only(("format", "encoding", *FILE_FORMATS[name].options), f"{source.name}, read as {name}")
    split, options = _claiming(split, options)
    part = FILE_FORMATS[name].read(source, options)
    part.notes = [note.replace(source.name, without_values(source.name)) for note in part.notes]
    for column, value in partitions_of(source).items():
        is_the_split = split is not None and names.SPLIT_OF_FILE.get(value.lower()) == split
        if not is_the_split and column not in (*part.tasks, *part.extras):
            part.label_all(column, value)
    return split, part
