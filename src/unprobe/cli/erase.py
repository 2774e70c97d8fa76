"""`unprobe erase`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from unprobe.cli.display import say, show_table
from unprobe.cli.options import Force
from unprobe.corpus.options import Options
from unprobe.keywords import Chosen, Group
from unprobe.selection.spec import Selection

if TYPE_CHECKING:
    from unprobe.vectors.cleaning import Record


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
    seed: Annotated[int, typer.Option(help="The seed that chooses the held-out rows.", min=0)] = 0,
    curve: Annotated[
        bool, typer.Option("--curve", help="Plot what an MLP decodes against the change, by rank.")
    ] = False,
    force: Force = False,
    *,
    reading: Annotated[Chosen, Group(Options, "Options", only=["encoding"])],
    selection: Annotated[Chosen, Group(Selection, "Options")],
) -> None:
    """Fit, audit and save an eraser for vectors that you already have, or apply a saved one."""
    from unprobe.api import erasing

    options: Any = reading | {
        "ignore_label" if name == "ignore_labels" else name: value for name, value in selection.items()
    }
    erased = erasing.erase(
        vectors, labels, out=out, concept=concept, eraser=eraser, given=given, preserve=preserve, apply=apply, key=key,
        test_share=test_share, seed=seed, curve=curve, force=force, **options,
    )  # fmt: skip
    if erased.audit:
        _show_audit(erased.audit)
    for what, path in erased.files.items():
        say(f"{what}: {path}")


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
    say("The erasure is linear only: a non-linear probe may still find the concept.")
