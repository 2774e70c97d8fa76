"""`unprobe erase`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from unprobe.cli.display import say, show_table
from unprobe.cli.options import Chosen, Force, Group, names
from unprobe.corpus.labels import read_labels
from unprobe.corpus.options import Options
from unprobe.errors import UnprobeError
from unprobe.overwriting import make_way_for
from unprobe.selection.spec import Selection
from unprobe.storage import write_json

if TYPE_CHECKING:
    from unprobe.edits.class_maps import ClassMaps
    from unprobe.edits.projection import Projection
    from unprobe.vectors.cleaning import Record

DEFAULT_ERASER = "leace"
SAVED_ERASER = "eraser.safetensors"
FILES = (SAVED_ERASER, "audit.json", "curve.png")
FIT_OR_APPLY = "Give either --labels, to fit an eraser, or --apply alone, to use a saved one."


def erase(
    vectors: Annotated[Path, typer.Argument(help=".npy, .npz, .safetensors, or word2vec or GloVe text.")],
    out: Annotated[Path, typer.Option(help="The folder to write to.", show_default=False)],
    labels: Annotated[Path | None, typer.Option(help="One row a vector: any table, .txt or .npy.")] = None,
    concept: Annotated[str | None, typer.Option(help="The columns to erase. Default: all.")] = None,
    eraser: Annotated[
        str | None, typer.Option(help="Such as leace (default), inlp, quadratic or covariance:50.")
    ] = None,
    given: Annotated[str | None, typer.Option(help="Erase only what the concept adds beyond this column.")] = None,
    preserve: Annotated[str | None, typer.Option(help="Keep the covariance with this column (SPLINCE).")] = None,
    apply: Annotated[Path | None, typer.Option(help="Apply this saved eraser instead of fitting one.")] = None,
    key: Annotated[str | None, typer.Option(help="Which array, in a file of several.")] = None,
    test_share: Annotated[float, typer.Option(help="The share of rows held out for the audit.")] = 0.2,
    seed: Annotated[int, typer.Option(help="Chooses the rows held out.", min=0)] = 0,
    curve: Annotated[bool, typer.Option("--curve", help="Plot what an MLP reads against the change, by rank.")] = False,
    force: Force = False,
    *,
    reading: Annotated[Chosen, Group(Options, "Options", only=["encoding"])],
    selection: Annotated[Chosen, Group(Selection, "Options")],
) -> None:
    """Fit, audit and save an eraser for vectors that you already have, or apply a saved one."""
    if not (labels or apply) or (apply and (eraser or given or preserve or selection or curve)):
        hint = " To erase from a model's vectors of a corpus, use `unprobe run`." * (not labels and not apply)
        raise UnprobeError(FIT_OR_APPLY + hint)
    from unprobe.report.curve import curve_as_png
    from unprobe.vectors.cleaning import eraser_taking, fit_and_audit, labels_of_every_vector
    from unprobe.vectors.files import cleaned_path, read_vectors, write_cleaned

    if given and preserve:
        raise UnprobeError("--given and --preserve go with different erasers. Choose one.")
    eraser = eraser or (eraser_taking("given" if given else "preserve") if given or preserve else DEFAULT_ERASER)
    encoding = Options.parse(reading, "The options").encoding
    found = read_vectors(vectors, key, encoding)
    cleaned, saved, audit, plot = cleaned_path(found, out), *(out / name for name in FILES)
    for path in [cleaned] if apply else [saved, cleaned, audit, *[plot] * curve]:
        make_way_for(path, filter(None, (vectors, labels, apply)), force)
    table, concepts = read_labels(labels, encoding) if labels else {}, names(concept) if concept else []
    if apply:
        edit, record = _saved_eraser(apply, has_labels=bool(labels or concept)), None
    else:
        second = ("given", given) if given else ("preserve", preserve) if preserve else None
        rows = Selection.parse(selection, "The options")
        edit, record = fit_and_audit(found, table, concepts, rows, eraser, second, test_share, seed, curve)
    write_cleaned(found, edit, cleaned, labels_of_every_vector(found, table, concepts) if edit.needs_labels else None)
    if record:
        edit.save(saved)
        write_json(audit, asdict(record))
        _show_audit(record)
        say(f"Eraser: {saved}\nAudit: {audit}")
        if curve and record.concepts:
            plot.write_bytes(curve_as_png(record.concepts, record.eraser))
            say(f"Curve: {plot}")
    say(f"Cleaned vectors: {cleaned}")


def _saved_eraser(path: Path, has_labels: bool) -> "Projection | ClassMaps":
    from unprobe.edits.class_maps import ClassMaps
    from unprobe.edits.projection import Projection
    from unprobe.loading import load

    if not isinstance(edit := load(path), Projection | ClassMaps):
        raise UnprobeError(f"{path} is a saved {type(edit).__name__}, and not an eraser.")
    if edit.needs_labels != has_labels:
        raise UnprobeError(FIT_OR_APPLY if has_labels else f"{path} needs each row's label to edit it. Give --labels.")
    return edit


def _show_audit(record: "Record") -> None:
    def percent(share: float | None) -> str:
        return "n/a" if share is None else f"{share:.1%}"

    say(f"Fitted on {record.train_rows:,} rows, audited on {record.test_rows:,}.")
    for name, audit in record.concepts.items():
        what = "edited by each row's label (needs labels)" if audit.needs_labels else f"rank removed {audit.rank}"
        say(f"{name}: {what}, variance changed {audit.variance_changed:.1%}")
        accuracies = {
            "linear probe, fitted on the eraser's rows": (audit.original_accuracy, audit.linear_accuracy),
            "linear probe, refitted on held-out rows": (audit.original_refit_accuracy, audit.refit_accuracy),
            "small MLP": (audit.original_mlp_accuracy, audit.mlp_accuracy),
            "nearest neighbours": (None, audit.nonlinear_accuracy),
            "majority class": (audit.majority, audit.majority),
        }
        rows = [[f"  {reader}", *map(percent, pair)] for reader, pair in accuracies.items()]
        show_table(["  Accuracy", "Before erasure", "After"], rows)
        say(f"  Largest class AUC after it: {max(audit.class_auc.values(), default=float('nan')):.2f}")
        if points := [
            [f"  {each.rank}", *map(percent, (each.variance_changed, each.mlp_accuracy))] for each in audit.curve
        ]:
            show_table(["  Covariance projection, rank", "Variance changed", "MLP"], points)
    for name, found in record.quantities.items():
        say(f"{name}: rank removed {found.rank}, variance changed {found.variance_changed:.1%}")
        scores = {
            "ridge probe, fitted on the eraser's rows": (found.original_r2, found.linear_r2),
            "ridge probe, refitted on held-out rows": (found.original_refit_r2, found.refit_r2),
            "nearest neighbours": (None, found.nonlinear_r2),
        }
        rows = [
            [f"  {reader}", *("n/a" if r2 is None else f"{r2:.3f}" for r2 in pair)] for reader, pair in scores.items()
        ]
        show_table(["  R²", "Before erasure", "After"], rows)
    for warning in record.warnings:
        say(f"Warning: {warning}", err=True)
    say("The erasure is linear only: other readers may still find the concept.")
