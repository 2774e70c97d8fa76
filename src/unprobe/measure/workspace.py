"""What is studied, and what a run has ready for its jobs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from unprobe.activations.given import GivenArrays
from unprobe.activations.stored import Activations, LayerFile
from unprobe.corpus import Corpus
from unprobe.corpus.corpus import is_chat
from unprobe.corpus.relations import has_two_parts
from unprobe.errors import UnprobeError
from unprobe.jobs.files import JOBS_FOLDER
from unprobe.measure.cells import NEGATIVES, Site
from unprobe.measure.folds import Folds
from unprobe.measure.other_sets import OtherSet
from unprobe.measure.rows import Rows
from unprobe.models.encoding.encoder import Encoder, checked_layers
from unprobe.models.spec import TOKENS, Machine, ModelSpec
from unprobe.saved import Origin
from unprobe.storage import digest

NO_POOLING = "none"


@dataclass(frozen=True)
class Subject:
    """A corpus, and a model or the arrays that stand in for one.

    Attributes:
        label: The name that rows of results give it.
        folds: Those of its probes, where they are not the corpus's own split.
        baselines: The names of the sources that are to stand beside it.
        given_baselines: Those of them that are the user's own arrays.
        negatives: What a monitor's threshold is set on.
    """

    corpus: Corpus
    model: Encoder | GivenArrays
    model_spec: ModelSpec
    label: str
    machine: Machine
    folds: Folds | None = None
    baselines: Sequence[str] = ()
    given_baselines: Mapping[str, GivenArrays] = field(default_factory=dict)
    other_sets: Mapping[str, OtherSet] = field(default_factory=dict)
    negatives: OtherSet | None = None

    @property
    def scored_sets(self) -> dict[str, OtherSet]:
        """Its other sets, and its negatives."""
        return {**self.other_sets, **({NEGATIVES: self.negatives} if self.negatives else {})}

    @property
    def encoder(self) -> Encoder:
        if not isinstance(self.model, Encoder):
            raise UnprobeError("Edits inside a model need the model itself, and this study has only --activations.")
        return self.model

    def checked_layers(self, layers: Iterable[int] | None) -> list[int]:
        if isinstance(self.model, GivenArrays):
            return self.model.checked_layers(layers)
        return checked_layers(self.model, self.corpus, layers)

    @property
    def unit_width(self) -> int:
        return 1 if isinstance(self.model, GivenArrays) else self.model.unit_width

    def name_of(self, site: Site) -> str | None:
        """As the column `site` has it. Nothing says where a user's own arrays are from."""
        return None if isinstance(self.model, GivenArrays) else site.component

    def width_at(self, layer: int) -> int:
        if isinstance(self.model, GivenArrays):
            return self.model.by_layer[layer].shape[1]
        return self.model.width * (1 + has_two_parts(self.corpus.row_kind))

    def origin(self, layer: int, task: str, of_tokens: bool = False) -> Origin:
        """What a saved probe or eraser says of the vectors that it is for."""
        level, revision = self.corpus.level, self.model.revision
        if isinstance(self.model, GivenArrays):
            origin = Origin(self.model.name, revision, layer, NO_POOLING, None, False, "float32", level, task)
        else:
            origin = origin_of(self.model_spec, revision, level, layer, task, is_chat(self.corpus))
        relation = None if self.corpus.row_kind in ("word", "text") else self.corpus.row_kind
        return replace(
            origin,
            relation=relation,
            pooling=TOKENS if of_tokens else origin.pooling,
            fitted_on_all_rows=self.cross_validates,
        )

    @property
    def cross_validates(self) -> bool:
        return self.folds is not None and self.folds.is_cross_validation


def origin_of(model: ModelSpec, revision: str, level: str, layer: int, task: str, of_chats: bool = False) -> Origin:
    settings = (model.pooling, model.bos, model.verbatim, model.dtype)
    return Origin(
        model.name,
        revision,
        layer,
        *settings,
        level,
        task,
        chat=model.chat or of_chats,
        hashes_all_files=True,
        site=model.site,
        roles=tuple(model.roles) if model.roles else None,
    )


@dataclass(frozen=True)
class Workspace:
    """In a dry run, nothing is on disk and there are no activations.

    Attributes:
        activations: By their source and their set: the model's, and those of its baselines that could be made.
        tokens: The same for the states of each token, if a probe reads those.
        negatives_tokens: By layer, those that a mean takes of the negatives. They are added as they are needed.
    """

    subject: Subject
    folder: Path
    labels: Rows
    activations: Mapping[tuple[str, str], Activations] = field(default_factory=dict)
    unknown_share: float = 0.0
    constant_layers: Sequence[int] = ()
    tokens: Mapping[tuple[str, str], Activations] = field(default_factory=dict)
    negatives_tokens: dict[int, LayerFile] = field(default_factory=dict)

    def activations_of(self, source: str, eval_set: str, of_tokens: bool = False) -> Activations:
        return (self.tokens if of_tokens else self.activations)[source, eval_set]

    @property
    def baselines(self) -> list[str]:
        """A dry run expects all that were asked for."""
        made = {source for source, _ in self.activations}
        return [name for name in self.subject.baselines if name in made or not made]

    def labels_of(self, eval_set: str) -> Rows:
        return other.labels if (other := self.subject.scored_sets.get(eval_set)) else self.labels

    def file_of(self, labels: Rows) -> Path:
        """Where workers find them."""
        return self.folder / JOBS_FOLDER / f"labels-{digest([labels.key, labels.folds_key, list(labels.classes)])}.npz"

    def corpus_of(self, eval_set: str) -> Corpus:
        return other.corpus if (other := self.subject.scored_sets.get(eval_set)) else self.subject.corpus

    def texts_file(self, eval_set: str) -> Path:
        """It is there only while jobs run."""
        return self.folder / JOBS_FOLDER / f"words-plain-{self.corpus_of(eval_set).fingerprint[:24]}.json"
