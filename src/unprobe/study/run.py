"""A finished run, opened from its folder."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path, PurePath
from typing import Literal, TypeVar

import pandas as pd
from matplotlib.figure import Figure

from unprobe.corpus.multi_label import is_label_of
from unprobe.corpus.names import canonical
from unprobe.corpus.wording import name_some
from unprobe.edits.edit import Edit
from unprobe.edits.projection import Projection
from unprobe.erasers.methods import needs_labels
from unprobe.errors import UnprobeError
from unprobe.jobs.files import is_intact
from unprobe.loading import load
from unprobe.measure.predictions import with_typed_labels
from unprobe.measure.tables import LEADING_COLUMNS, FittedRow, PredictionsRow
from unprobe.measure.workspace import origin_of
from unprobe.metrics.predictions import TREE
from unprobe.probes.base import Probe
from unprobe.probes.ridge import RidgeProbe
from unprobe.probes.structural import StructuralProbe
from unprobe.report.citations import as_plain_text
from unprobe.report.content import Finding
from unprobe.report.drawing import drawn
from unprobe.report.page import Page
from unprobe.study.lineup import model_label
from unprobe.study.migrate import is_of_release_1
from unprobe.study.page import page_of
from unprobe.study.record import blaming_unchecked, read_record, read_tables
from unprobe.study.spec import parse_study

Kept = TypeVar("Kept", FittedRow, PredictionsRow)
_COLUMN_OF = {"eraser": "name", "kind": "name", "concept": "task"}


def open_run(folder: str | Path) -> "Run":
    """Open the folder that a command or `run_study` wrote. It needs neither the model nor the corpus.

    Example:
        >>> run = open_run("runs/mine")
        >>> run.table("verdicts")
        >>> erased = run.eraser("leace", "ccg", layer=12)(X)
    """
    return Run(Path(folder).expanduser())


class Run:
    """A finished run. In a notebook, it shows its findings and its main figure.

    Its methods let you leave out any argument that has only one possible value. The probes on erased vectors, and
    the erasers of the controls and of scrubbing, are not kept.

    Attributes:
        folder: Where it is.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._record = read_record(folder)
        if self._record.status == "running":
            raise UnprobeError(f"The run in {folder} has not finished. Repeat its command to resume it.")
        self._study = parse_study(self._record.spec, str(folder / "run.json"))
        self._tables = read_tables(folder, self._model_label)

    @property
    def _model_label(self) -> str:
        return PurePath(self._study.subject_name).name if self._study.activations else model_label(self._study.model)

    @cached_property
    def _page(self) -> Page:
        with blaming_unchecked(self.folder):
            return page_of(self._record, self._study, self._tables)

    @property
    def results(self) -> pd.DataFrame:
        """The rows of results.csv, one a measurement, at full precision."""
        frame = self._frame("results")
        return frame.reindex(columns=list(dict.fromkeys([*LEADING_COLUMNS, *frame.columns])))

    @property
    def findings(self) -> list[Finding]:
        """The report's sentences. Each is a `Finding`."""
        return list(self._page.findings)

    @property
    def methods(self) -> str:
        """The report's Methods paragraph. `tables/methods.tex` has it as LaTeX, and `methods.bib` its citations."""
        return as_plain_text(self._page.method)

    @property
    def warnings(self) -> list[str]:
        """Whatever needs care, the jobs that failed included."""
        failures = [f"Failed: {name}: {cause}" for name, cause in self._record.failures.items()]
        return [*self._page.alerts, *failures, *self._page.warnings]

    @property
    def models(self) -> list[str]:
        """The labels of its models, as in the column `model`."""
        return list(self._record.models) or [self._model_label]

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes."""
        return list(dict.fromkeys(["results", *self._tables.stored]))

    @property
    def figures(self) -> list[str]:
        """The names that `figure` takes."""
        return list(self._page.charts)

    def table(self, name: str) -> pd.DataFrame:
        """The rows of `tables/NAME.csv`, with their text unchanged and their numbers at full precision."""
        self._require("table", name, self.tables)
        return self.results if name == "results" else self._frame(name)

    def _frame(self, name: str) -> pd.DataFrame:
        """A table that has an eraser which needs labels says so of every row."""
        frame = self._tables.frame(name)
        marked = frame.filter(["eraser", "matched", "name"]).astype(object).map(needs_labels).any(axis=1)
        return frame.assign(needs_labels=marked) if marked.any() else frame

    def figure(self, name: str, *, for_column: bool = False) -> Figure:
        """One of the report's figures, drawn afresh, to show, change or save with matplotlib.

        With `for_column`, it is laid out for one column of a paper, as its PDF is.
        """
        self._require("figure", name, self.figures)
        with blaming_unchecked(self.folder):
            return drawn(self._page.charts[name], for_column=for_column)

    def eraser(
        self,
        eraser: str | None = None,
        concept: str | None = None,
        layer: int | None = None,
        *,
        given: str | None = None,
        fitted_on: str | None = None,
        model: str | None = None,
    ) -> Edit:
        """The edit that the study fitted. It maps vectors of shape (..., width) to the same shape.

        A `Projection` has an `origin`, which says which vectors it was fitted on.

        Args:
            eraser, concept: Such as "leace" and "ccg". Each may be left out if the study has only one.
            layer: The same.
            given: The second concept of an eraser that takes one. May be left out if there is only one.
            fitted_on: "vectors", those of `Encoder`, or "pieces", for one that amnesic probing fitted inside the
                model. Its positions may also give "first", "last" or "masked", and the tokens that the head decides by,
                such as [CLS] or masks, have "head". Those of `unprobe fair` have "fairness". By default, the first that
                the run has.
            model: One of `models`, if there are several.
        """
        wanted = {"eraser": eraser, "concept": concept, "layer": layer, "given": given, "fitted_on": fitted_on}
        with blaming_unchecked(self.folder):
            row = self._fitted("eraser", wanted, model)
        edit = load(self.folder / row.file)
        assert not isinstance(edit, Probe)
        if isinstance(edit, Projection) and not self._study.activations:
            record = self._record.by_model[self._label(model)]
            spec = record.study(self.folder).model
            spec.name = str(Path(spec.name).resolve()) if Path(spec.name).is_dir() else spec.name
            origin = origin_of(spec, record.model_revision, record.corpus["level"], row.layer, row.task)
            origin = replace(origin, given=row.given, hashes_all_files=record.hashes_all_files)
            in_model = replace(origin, pooling=row.fitted_on, bos=True)
            origin = replace(origin, fitted_on_all_rows=self._study.cross_validates)
            edit.origin = edit.origin or (origin if row.fitted_on == "vectors" else in_model)
        return edit

    def probe(
        self,
        task: str | None = None,
        layer: int | Literal["best"] | None = None,
        *,
        kind: str = "linear",
        model: str | None = None,
    ) -> Probe:
        """The probe that the study fitted on the original vectors. It takes vectors of shape (rows, width).

        Its `origin_` says which model, layer and pooling those must be. An argument may be left out if the run has
        only one value for it.

        Args:
            layer: A number, or "best" for the one that dev chose.
            kind: The linear probe of a numeric task is a `RidgeProbe`.
            model: One of `models`.
        """
        kind = self._kind(task, kind)
        with blaming_unchecked(self.folder):
            probe = load(self.folder / self._fitted("probe", {"task": task, "kind": kind, "layer": layer}, model).file)
        assert isinstance(probe, Probe)
        return probe

    def predictions(
        self,
        task: str | None = None,
        layer: int | Literal["best"] | None = "best",
        *,
        kind: str = "linear",
        eval_set: str = "test",
        eraser: str = "none",
        erased: str | None = None,
        given: str | None = None,
        model: str | None = None,
    ) -> pd.DataFrame:
        """What a probe made of each row that was scored.

        The columns are `row`, `fold`, `label`, `prediction`, and `probability_CLASS` for each class. `row` is the index
        of the text or word in your input, as `iloc` takes it, and `fold` is 0 for a single split. Labels are integers
        or booleans if they all are. With more than two classes, probabilities are kept only for the original vectors,
        and with more than 20 only at the best layer of a single split.

        Under cross-validation, each row is here once for each `repeat`, with its fold's `layer` and `C`. A fold was
        fitted on all the rows that it does not list. With "best", each fold has the layer that it chose itself.
        Folds are numbered consecutively through the repeats.

        Args:
            task, layer, kind, model: As in `probe`.
            eval_set: A name from `eval`.
            eraser, erased, given: For the probe that was fitted again after that eraser of that concept.

        Example:
            >>> predictions = run.predictions("label")
            >>> frame.iloc[predictions["row"]].assign(prediction=predictions["prediction"].to_numpy())
        """
        label, kind = self._label(model), self._kind(task, kind)
        if not (rows := self._tables.of_model(label).rows(PredictionsRow)):
            raise UnprobeError("This run kept no probe's predictions. If an earlier release made it, repeat it.")
        if is_best := layer == "best":
            layer = self._fitted("probe", {"task": task, "kind": kind, "layer": layer}, model).layer
        wanted = {"task": task, "probe": kind, "layer": layer, "eval_set": eval_set, "eraser": eraser}
        for argument, value in (wanted | {"erased": erased, "given": given}).items():
            rows = _narrowed(rows, "set of predictions", argument, value)
        row = next((row for row in rows if bool(row.is_searched) == is_best), rows[0])
        if not is_intact(path := self.folder / row.file):
            raise UnprobeError(f"{path} is missing or damaged. Repeat the run's command to write it again.")
        return with_typed_labels(pd.read_parquet(path), ["label", "prediction"])

    def _kind(self, task: str | None, kind: str) -> str:
        if kind == "linear" and (task == TREE or not self._study.tasks) and StructuralProbe.kind in self._study.probes:
            return StructuralProbe.kind
        named = [task] if task else self._study.tasks or []
        is_numeric = set(map(canonical, named)) <= set(map(canonical, self._study.numeric or []))
        return RidgeProbe.kind if kind == "linear" and is_numeric else kind

    def _label(self, model: str | None) -> str:
        """As a key of the record's `by_model`. A model may be named without its owner."""
        matches = [label for label in self.models if model == label] or [
            label for label in self.models if model is None or PurePath(model).name == PurePath(label).name
        ]
        if len(matches) != 1:
            raise UnprobeError(f"Give `model` as one of this run's: {name_some(self.models, 40)}.")
        return matches[0] if self._record.models else ""

    def _fitted(self, what: str, arguments: Mapping[str, object], model: str | None) -> FittedRow:
        if is_of_release_1(self._record.packages) and not self._tables.rows(FittedRow):
            raise UnprobeError(
                f"{self.folder} was written by release 1, which kept its results but not its probes or erasers. "
                f"To get them, repeat it: unprobe run {self.folder / self._record.study_file} --out {self.folder}"
            )
        label = self._label(model)
        if not (rows := self._tables.of_model(label).rows(FittedRow, what=what)):
            raise UnprobeError(f"This run kept no {what}. Those of controls and of recovery are never kept.")
        for argument, value in arguments.items():
            rows = _narrowed(rows, what, argument, value)
        if not is_intact(path := self.folder / rows[0].file):
            raise UnprobeError(f"{path} is missing or damaged. Repeat the run's command to fit it again.")
        return rows[0]

    def _require(self, what: str, name: str, names: Collection[str]) -> None:
        if name not in names:
            raise UnprobeError(f"This run has no {what} {name!r}. It has {name_some(names, 40)}.")

    def __repr__(self) -> str:
        return "\n".join(
            [f"Run({str(self.folder)!r}): {self._page.title}", *(f"- {each.claim}" for each in self.findings)]
        )

    def _repr_html_(self) -> str:
        return self._page.summary()


def _narrowed(rows: list[Kept], what: str, argument: str, value: object) -> list[Kept]:
    """An argument that is left out must not matter, except that probing's erasers come before amnesic ones."""
    if (argument, value) == ("layer", "best"):
        if not (best := [row for row in rows if getattr(row, "is_best", False)]):
            raise UnprobeError(f"This run does not say which {what} is the best. Give its layer by number.")
        return best
    column = attrgetter(argument if hasattr(rows[0], argument) else _COLUMN_OF[argument])
    present = sorted(set(map(column, rows)), key=lambda found: (found is None, found))
    if value is None:
        if len(present) > 1 and argument != "fitted_on":
            raise UnprobeError(f"Several {what}s fit that description. Give `{argument}`: {name_some(present, 40)}.")
        return rows
    alike = [found for found in present if found is not None and canonical(str(found)) == canonical(str(value))]
    if not (matches := [found for found in present if found == value] or alike):
        choices = name_some(map(repr, present), 40)
        raise UnprobeError(f"This run kept no such {what} with {argument}={value!r}. The choices are: {choices}.")
    return [row for row in rows if column(row) == matches[0]]


def fitted_erasers(run: Run, model: str | None) -> list[FittedRow]:
    label = run._label(model)
    return run._tables.of_model(label).rows(FittedRow, what="eraser")


def best_probe_file(run: Run, task: str | None) -> Path:
    return run.folder / run._fitted("probe", {"task": task, "kind": "linear", "layer": "best"}, None).file


def page_for(run: Run) -> Page:
    """For the command line and the report's files. It is no part of the public interface."""
    return run._page


def label_tasks(run: Run, task: str | None) -> list[str]:
    """Those of its column of several labels, if `task` names that column, or is None and the run has no other."""
    study = run._study
    is_meant = (
        study.label_tasks == study.tasks if task is None else is_label_of(task, next(iter(study.label_tasks), ""))
    )
    return study.label_tasks if is_meant else []
