"""Corpora: reading them from files or Python data, downloading them, and adding CCG tags."""

from unprobe.corpus.checks import corpus_warnings, spelling_warnings
from unprobe.corpus.corpus import Corpus, as_written, task_named, trimming_notes, with_some_dev
from unprobe.corpus.demo import demo_corpus
from unprobe.corpus.downloads import paper_corpus
from unprobe.corpus.labels import read_labels
from unprobe.corpus.reading import read_corpus
from unprobe.corpus.source import read_lines

__all__ = [
    "Corpus",
    "as_written",
    "corpus_warnings",
    "demo_corpus",
    "paper_corpus",
    "read_corpus",
    "read_labels",
    "read_lines",
    "spelling_warnings",
    "task_named",
    "trimming_notes",
    "with_some_dev",
]
