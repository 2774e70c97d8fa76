"""Which eraser is exported, and the rows that it was fitted on."""

from dataclasses import dataclass
from pathlib import Path

from unprobe.analyses.fairness.analysis import cohort_of
from unprobe.corpus import Corpus, read_corpus
from unprobe.corpus.corpus import as_written, with_some_dev
from unprobe.corpus.wording import name_some
from unprobe.edits.projection import Projection
from unprobe.erasers.methods import DEFAULT_ERASER, METHODS, Method, family_of, method_named
from unprobe.errors import UnprobeError
from unprobe.exporting.concept import Concept
from unprobe.loading import load
from unprobe.measure.cells import FAIRNESS
from unprobe.models.spec import RESIDUAL
from unprobe.selection.spec import Selection
from unprobe.study.negatives import held_out, monitored_task
from unprobe.study.record import read_record
from unprobe.study.run import Run, fitted_erasers


@dataclass(frozen=True)
class Choice:
    """`eraser` is its name in a study. `layer` is the one that the user asked for, if any.

    `is_test_held_out` says that the eraser is known not to have been fitted on the concept's test rows.
    """

    projection: Projection
    eraser: str
    layer: int | None
    concept: Concept | None
    why_no_rows: str
    is_test_held_out: bool = False

    @property
    def method(self) -> Method:
        return method_named(self.eraser)

    @property
    def spares_given(self) -> bool:
        """A saved eraser from elsewhere may be of any method."""
        method = METHODS.get(family_of(self.eraser))
        return bool(method and method.spares_second)


@dataclass(frozen=True)
class Request:
    """The command's options. Each is None if it was not given."""

    eraser: str | None = None
    concept: str | None = None
    given: str | None = None
    layer: int | None = None
    corpus: object = None


def from_run(run: Run, request: Request, model: str | None) -> Choice:
    """Any layer's eraser says what is to be erased and how, as it can be fitted again at another."""
    if read_record(run.folder).spec.get("activations"):
        raise UnprobeError("This run is of --activations. Save its eraser with run.eraser(...).save, and give --model.")
    kept = fitted_erasers(run, model)
    names, layers = {row.name for row in kept}, sorted({row.layer for row in kept})
    name = request.eraser or (DEFAULT_ERASER if DEFAULT_ERASER in names else None)
    layer = request.layer if request.layer in layers else max(layers, default=None)
    projection = _as_projection(run.eraser(name, request.concept, layer, given=request.given, model=model), run.folder)
    assert projection.origin is not None
    name = next(each for each in names if name is None or each.casefold() == name.casefold())
    record = read_record(run.folder)
    study, corpus, why_no_rows = record.study(run.folder), None, "this run's corpus was given from Python"
    if request.corpus is not None:
        corpus = _prepared(_read(request.corpus, study.skips_gaps), study.model.verbatim)
    elif study.corpus.path and not Path(study.corpus.path).exists():
        raise UnprobeError(f"The run's corpus, {study.corpus.path}, is gone. Give its place with --corpus.")
    elif study.corpus.path or study.corpus.builtin:
        corpus = _prepared(study.corpus.read(study.skips_gaps), study.model.verbatim)
        if study.positive and not study.negatives:
            corpus = with_some_dev(held_out(study, corpus, monitored_task(study, corpus))[0])
        if corpus.fingerprint != record.corpus_hash:
            raise UnprobeError(f"{corpus.name} has changed since the run. To use it as it is now, give --corpus.")
    if corpus is None:
        return Choice(projection, name, request.layer, None, why_no_rows)
    origin = projection.origin
    chosen = (name, origin.task, origin.given, origin.layer)
    fitted_on = [row.fitted_on for row in kept if (row.name, row.task, row.given, row.layer) == chosen]
    if study.fairness and fitted_on[:1] == [FAIRNESS]:
        concept = Concept.of_cohort(corpus, cohort_of(study.fairness), origin.given, study)
    else:
        concept = Concept.of(corpus, origin.task, origin.given, study)
    is_test_held_out = corpus.fingerprint == record.corpus_hash and not origin.fitted_on_all_rows
    return Choice(projection, name, request.layer, concept, why_no_rows, is_test_held_out)


def from_file(path: Path, request: Request) -> Choice:
    if request.eraser or (request.corpus is None and (request.concept, request.given, request.layer) != (None,) * 3):
        raise UnprobeError(f"--eraser, --concept, --given and --layer choose among a run's, and {path} is no folder.")
    projection, concept = _as_projection(load(path), path), None
    origin = projection.origin
    if request.corpus is not None:
        corpus = _prepared(_read(request.corpus), verbatim=bool(origin and origin.verbatim))
        names = [named] if (named := request.concept or (origin and origin.task)) else list(corpus.tasks)
        if len(names) != 1:
            raise UnprobeError(f"Give --concept: the column that was erased. {corpus.name} has {name_some(names, 20)}.")
        given = request.given or (origin.given if origin else None)
        numeric = names if projection.method in METHODS and not projection.labels else None
        concept = Concept.of(corpus, names[0], given, Selection(numeric=numeric))
    return Choice(projection, projection.method, request.layer, concept, "a saved eraser has no rows")


def _read(data: object, skips_gaps: bool = False) -> Corpus:
    return data if isinstance(data, Corpus) else read_corpus(data, skip_empty_texts=skips_gaps)


def _prepared(corpus: Corpus, verbatim: bool) -> Corpus:
    return with_some_dev(as_written(corpus) if verbatim else corpus)


def _as_projection(edit: object, path: Path) -> Projection:
    if getattr(edit, "needs_labels", False):
        raise UnprobeError("This eraser needs each row's label, which a model is not told, so it cannot be built in.")
    if not isinstance(edit, Projection):
        raise UnprobeError(f"{path} is a saved {type(edit).__name__}, and not an eraser.")
    if edit.origin and edit.origin.site != RESIDUAL:
        raise UnprobeError(
            f"This eraser is of the site {edit.origin.site}, and only one of the residual stream can be exported. "
            "unprobe.intervene applies it where it belongs."
        )
    return edit
