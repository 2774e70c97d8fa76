"""Corpora: reading them from files or Python data, downloading them, and adding CCG tags."""

from unprobe.corpus.checks import corpus_warnings
from unprobe.corpus.corpus import Corpus
from unprobe.corpus.demo import demo_corpus
from unprobe.corpus.downloads import paper_corpus
from unprobe.corpus.labels import read_labels
from unprobe.corpus.reading import read_corpus
from unprobe.corpus.source import read_lines

__all__ = ["Corpus", "corpus_warnings", "demo_corpus", "paper_corpus", "read_corpus", "read_labels", "read_lines"]
