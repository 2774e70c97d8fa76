"""The model and the corpus, as a job that runs the model sees them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from unprobe.corpus import Corpus
from unprobe.corpus.corpus import is_chat
from unprobe.corpus.relations import rows_of
from unprobe.corpus.splits import SPLITS
from unprobe.errors import UnprobeError
from unprobe.keeping import kept
from unprobe.linalg.devices import pick_device
from unprobe.measure.in_model.where import Tokens, to_fit_on, with_masks
from unprobe.measure.rows import Rows
from unprobe.measure.workspace import Subject, Workspace
from unprobe.models.encoding.encoder import source_of
from unprobe.models.encoding.relations import is_relation
from unprobe.models.heads.classifier import Classifier
from unprobe.models.heads.headed_model import HeadedModel
from unprobe.models.heads.language_model import LanguageModel
from unprobe.models.heads.walk import LayerWalk
from unprobe.models.loading.stacks import is_decoder
from unprobe.models.sites.checks import sample_of
from unprobe.models.sites.hooks import one_thread_at_a_time
from unprobe.models.tokens.reader import Passage, PassageTokenizer, Reader
from unprobe.models.tokens.warnings import TokenizerWarnings
from unprobe.storage import write_json

Item = TypeVar("Item")
SUBWORDS_PER_WORD = 1.5
"""Roughly, for estimates of disk."""


class NothingToFitOn(UnprobeError):
    """No token of a split is of the kind that is asked for."""


def seeded_sample(items: Sequence[Item], most: int) -> list[Item]:
    """In their order. 0 means all."""
    return [items[at] for at in np.sort(np.random.default_rng(0).permutation(len(items))[: most or None])]


def scored_sentences(corpus: Corpus, labels: Rows, concept: str, most: int) -> list[int]:
    """The sentences that are scored. A text with no label would be run for nothing, but any sentence may have some."""
    if corpus.level == "word":
        return seeded_sample(range(len(corpus.sentences("test"))), most)
    return seeded_sample(np.flatnonzero(labels.kept(concept)[labels.rows("test")]).tolist(), most)


def reader_for(subject: Subject, classifies: bool = False) -> Reader:
    if is_chat(corpus := subject.corpus) or is_relation(corpus):
        rows = "chats" if is_chat(corpus) else rows_of(corpus.row_kind)
        raise UnprobeError(f"Edits inside the model are fitted on words or plain texts, and {corpus.name} has {rows}.")
    if corpus.row_kind == "pair" and not (classifies or is_decoder(source_of(subject.encoder).config())):
        raise UnprobeError("Inside an encoder, a pair of texts is for its classifier. Choose one with --text-column.")
    sample = sample_of(subject.corpus.model_words("train"))
    spec = subject.model_spec
    return Reader(source_of(subject.encoder), spec.verbatim, subject.corpus.level, classifies, sample, spec.site)


def checked_model(reader: Reader, device: str | None) -> HeadedModel:
    """A process keeps one model from job to job."""
    kind = Classifier if reader.classifies else LanguageModel
    return kept((HeadedModel, reader, device), lambda: kind(reader, pick_device(device)))


def check_model(
    reader: Reader, subject: Subject, layers: list[int] | None, blocks: Sequence[int] = ()
) -> TokenizerWarnings:
    """With no `layers`, the model is not loaded. `blocks` are those that must have norms."""
    if layers is not None:
        with one_thread_at_a_time():
            (model := checked_model(reader, subject.machine.device)).check_layers(layers)
            for block in blocks:
                model.norms_of(block)
    cut = PassageTokenizer(reader).cut([words for split in SPLITS for words in subject.corpus.model_words(split)])
    return TokenizerWarnings(cut.notes, cut.unknown_share)


@dataclass(frozen=True)
class ModelInputs:
    """What the model and the corpus are, and where they are. `sentences` has each split's words."""

    revision: str
    dtype: str
    verbatim: bool
    classifies: bool
    corpus_hash: str
    site: str
    reader: Reader = field(compare=False)
    sentences: Path = field(compare=False)
    labels: Path = field(compare=False)
    device: str | None = field(compare=False)


def inputs_for(reader: Reader, workspace: Workspace) -> ModelInputs:
    subject, labels = workspace.subject, workspace.file_of(workspace.labels)
    what = (reader.source.revision, reader.source.dtype, reader.verbatim, reader.classifies, workspace.labels.key)
    sentences = labels.with_name(f"words-{subject.corpus.fingerprint[:24]}.json")
    return ModelInputs(*what, reader.site, reader, sentences, labels, subject.machine.device)


def write_sentences(inputs: ModelInputs, corpus: Corpus) -> None:
    write_json(inputs.sentences, {split: corpus.model_words(split) for split in SPLITS})


class ModelAndCorpus:
    def __init__(self, inputs: ModelInputs, layers: list[int]) -> None:
        inputs.reader.source.require_unchanged()
        self.model = checked_model(inputs.reader, inputs.device)
        self.model.check_layers(layers)
        self.labels = Rows.load(inputs.labels)
        self._scratch = inputs.sentences.parent
        self._sentences: dict[str, list[list[str]]] = json.loads(inputs.sentences.read_text(encoding="utf-8"))

    @property
    def language_model(self) -> LanguageModel:
        assert isinstance(self.model, LanguageModel)
        return self.model

    @property
    def classifier(self) -> Classifier:
        assert isinstance(self.model, Classifier)
        return self.model

    @property
    def texts(self) -> list[str] | None:
        """Those of every split, if whole texts are what is labelled."""
        return (
            None
            if self.model.passage_tokenizer.level == "word"
            else [text for split in SPLITS for (text,) in self._sentences[split]]
        )

    def tags(self, task: str, split: str) -> np.ndarray:
        return self.labels.column(task)[self.labels.rows(split)]

    def has_label(self, task: str, split: str) -> np.ndarray:
        return self.labels.kept(task)[self.labels.rows(split)]

    def _has_any(self, tasks: Sequence[str], split: str) -> np.ndarray:
        return np.logical_or.reduce([self.has_label(task, split) for task in tasks])

    def labelled_subwords(self, task: str, split: str, passages: list[Passage]) -> np.ndarray:
        """The ids of the subwords whose words have a label."""
        has_label = self.has_label(task, split)
        return np.concatenate([each.ids[each.counted & has_label[each.word]] for each in passages])

    def sample(self, split: str, most: int, tasks: Sequence[str] = (), with_copies: bool = True) -> list[int]:
        """The positions of `most` sentences, or of all. With `tasks`, each has a label for one of those."""
        sentences = np.repeat(np.arange(len(self._sentences[split])), list(map(len, self._sentences[split])))
        wanted = self._has_any(tasks, split) if tasks else np.ones(len(sentences), bool)
        if not with_copies:
            wanted = wanted & ~self.labels.has_copy[self.labels.rows(split)]
        return seeded_sample(np.unique(sentences[wanted]).tolist(), most)

    def passages(self, split: str, chosen: Sequence[int]) -> list[Passage]:
        return self.model.passages(self._sentences[split], chosen)

    def walk(
        self, split: str, chosen: Sequence[int], tokens: Tokens = "pieces", tasks: Sequence[str] = ()
    ) -> LayerWalk:
        """`tasks` says which words are worth masking."""
        has_label, passage_tokenizer = self._has_any(tasks, split), self.model.passage_tokenizer
        passages = [
            own
            for each in self.passages(split, chosen)
            for own in to_fit_on(tokens, each, passage_tokenizer, has_label)
        ]
        if tokens == "masking":
            passages = list(with_masks(passages, passage_tokenizer.splitter.mask or 0, has_label))
        if not passages:
            raise NothingToFitOn(
                f"No labelled word of {split} is a single subword, so there is no mask token to fit on."
            )
        return LayerWalk(self.model, passages, self._scratch)
