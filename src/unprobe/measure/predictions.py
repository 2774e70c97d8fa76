"""Probes' predictions, row by row, in files that a user can open."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from unprobe.jobs.files import keep_fitted
from unprobe.linalg.rows import spans
from unprobe.loading import load
from unprobe.measure.cells import FAIRNESS, TEST, Cell, ProbeReadout, Site
from unprobe.measure.cohort import Cohort
from unprobe.measure.probe_jobs import MOST_CLASSES
from unprobe.measure.results import Results
from unprobe.measure.sources import MODEL
from unprobe.measure.tables import PredictionsRow
from unprobe.probes.base import Probe

PREDICTIONS_FOLDER = "predictions"


def write_predictions(results: Results) -> Iterator[PredictionsRow]:
    """Of the model's probes, on its vectors as they are and on what each eraser leaves."""
    sweeps: dict[Cell, list[Cell]] = defaultdict(list)
    for cell in filter(_is_kept, results.cells):
        sweeps[replace(cell, site=Site(None), is_searched=False)].append(cell)
    for cells in sweeps.values():
        best = results.best(replace(cell, eval_set=TEST, is_searched=False) for cell in cells)
        for cell in cells:
            frame = _frame(results, cell, is_best=best is not None and cell.site == best.site)
            file = keep_fitted(
                results.workspace.folder, "rows", frame.to_parquet, subfolder=PREDICTIONS_FOLDER, suffix=".parquet"
            )
            columns, is_of_fairness = cell.condition.columns, isinstance(cell.probe.labelling, Cohort)
            yield PredictionsRow(
                cell.probe.task,
                cell.probe.kind,
                cell.layer,
                cell.eval_set,
                eraser=columns["eraser"] or "",
                erased=columns["erased"],
                given=columns["given"],
                fitted_on=FAIRNESS if is_of_fairness else "vectors",
                file=file,
                is_searched=cell.is_searched,
            )


def with_typed_labels(frame: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Classes are text to a probe. As integers or booleans again, they equal those of the user's own data frame."""
    columns = [name for name in columns if name in frame and pd.api.types.is_string_dtype(frame[name])]
    values = {value for name in columns for value in frame[name].unique()}
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", str(value)) for value in values):
        return frame.astype(dict.fromkeys(columns, "int64"))
    if values <= {"true", "false"}:
        return frame.assign(**{name: frame[name] == "true" for name in columns})
    return frame


def _is_kept(cell: Cell) -> bool:
    readout, condition = cell.readout, cell.condition
    if not isinstance(readout, ProbeReadout) or readout.beside_layer_0 or (readout.frozen and condition.edit):
        return False
    return readout.is_saved and cell.source == MODEL and condition.control is None and condition.keep == "rest"


def _frame(results: Results, cell: Cell, is_best: bool) -> pd.DataFrame:
    found, folded = results[cell], results.folded(cell)
    target, predictions = found.target, found.predictions
    frame = pd.DataFrame({"row": folded.labels.places[folded.rows], "fold": folded.folds})
    if target.is_tree:
        frame = frame.assign(label=target.y[:, 1], prediction=predictions.numbers, is_found=predictions.credit)
    elif target.is_numeric:
        frame = frame.assign(label=target.y, prediction=predictions.numbers)
    else:
        classes, chances = np.array(target.classes, object), _probabilities(results, cell, is_best)
        frame = frame.assign(label=classes[target.y], prediction=classes[predictions.classes])
        names = [f"probability_{label}" for label in classes[: chances.shape[1]]]
        frame = pd.concat([frame, pd.DataFrame(chances.astype(np.float32), columns=names)], axis=1)
    if cell.eval_set != TEST or not target.is_out_of_fold:
        return frame.sort_values("row", ignore_index=True)
    frame["repeat"] = folded.folds // folded.labels.folds.count
    frame["layer"] = np.array([site.layer for site in found.sites])[folded.folds] if found.sites else cell.layer
    frame["C"] = np.array([result.C for result in found.by_fold], float)[folded.folds]
    if cell.probe.tuning.top_k:
        frame["top_k"] = np.array([result.top_k for result in found.by_fold])[folded.folds]
    return frame.sort_values(["repeat", "row"], ignore_index=True)


def _probabilities(results: Results, cell: Cell, is_best: bool) -> np.ndarray:
    """They have no columns where none are kept."""
    found, workspace = results[cell], results.workspace
    if found.predictions.scores is not None:
        return expit(np.outer(found.predictions.scores, [-1, 1]))
    if found.predictions.logs is not None:
        return np.nan_to_num(np.exp(found.predictions.logs))
    if found.target.is_out_of_fold or not (found.probe and (is_best or len(found.target.classes) <= MOST_CLASSES)):
        return np.empty((len(found.target.y), 0))
    probe = load(workspace.folder / found.probe)
    assert isinstance(probe, Probe)
    has_label = workspace.labels_of(cell.eval_set).kept(*cell.probe.labelling.needs(cell.probe.task))
    X = workspace.activations_of(MODEL, cell.eval_set, cell.reads_tokens).every_row(cell.layer)
    rows = np.flatnonzero(has_label)[results.folded(cell).rows]
    return np.concatenate([probe.predict_proba(X[rows[span]]) for span in spans(len(rows))])
