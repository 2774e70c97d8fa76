"""`unprobe erase`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from unprobe.cli.corpora import EncodingOption
from unprobe.cli.options import names
from unprobe.corpus import read_labels
from unprobe.errors import UnprobeError
from unprobe.storage import write_json


def erase(
    vectors: Annotated[Path, typer.Argument(help=".npy, .npz, .safetensors, or word2vec or GloVe text.")],
    out: Annotated[Path, typer.Option(help="The folder to write to.", show_default=False)],
    labels: Annotated[Path | None, typer.Option(help="One row a vector: CSV, TSV, JSON Lines or .txt.")] = None,
    concept: Annotated[str | None, typer.Option(help="The columns to erase. Default: all.")] = None,
    eraser: Annotated[str | None, typer.Option(help="leace (default), conditional, mean, splince or inlp.")] = None,
    given: Annotated[str | None, typer.Option(help="Erase only what the concept adds beyond this column.")] = None,
    preserve: Annotated[str | None, typer.Option(help="Keep the covariance with this column (SPLINCE).")] = None,
    apply: Annotated[Path | None, typer.Option(help="Apply this saved eraser instead of fitting one.")] = None,
    key: Annotated[str | None, typer.Option(help="Which array, in a file of several.")] = None,
    test_share: Annotated[float, typer.Option(help="The share of rows held out for the audit.")] = 0.2,
    seed: Annotated[int, typer.Option(help="Chooses the rows held out.", min=0)] = 0,
    encoding: EncodingOption = None,
) -> None:
    """Fit, audit and save an eraser for vectors that you already have, or apply a saved one."""
    if (labels is None) == (apply is None) or (apply and (concept or eraser or given or preserve)):
        raise UnprobeError("Give either --labels, to fit an eraser, or --apply alone, to use a saved one.")
    implied = "conditional" if given else "splince" if preserve else None
    if (given and preserve) or (implied and eraser not in (None, implied)):
        raise UnprobeError("--given goes with the eraser conditional, and --preserve with splince.")
    from unprobe.linalg.projection import Projection
    from unprobe.study.cleaning import fit_and_audit
    from unprobe.study.vectors import cleaned_path, read_vectors, write_cleaned

    found = read_vectors(vectors, key, encoding)
    cleaned, saved, audit = cleaned_path(found, out), out / "eraser.safetensors", out / "audit.json"
    if taken := [path for path in ([cleaned] if apply else [cleaned, saved, audit]) if path.exists()]:
        raise UnprobeError(f"{taken[0]} already exists. Remove it, or choose another --out.")
    if labels is not None:
        method = eraser or implied or "leace"
        table = read_labels(labels, encoding)
        cleaning = fit_and_audit(found, table, names(concept) or [], method, given or preserve, test_share, seed)
        write_cleaned(found, cleaning.projection, cleaned)
        cleaning.projection.save(saved)
        write_json(audit, cleaning.record)
        _show_audit(cleaning.record)
        typer.echo(f"Eraser: {saved}\nAudit: {audit}")
    elif apply is not None:
        write_cleaned(found, Projection.load(apply), cleaned)
    typer.echo(f"Cleaned vectors: {cleaned}")


def _show_audit(record: dict[str, Any]) -> None:
    typer.echo(f"Fitted on {record['train_rows']:,} rows, audited on {record['test_rows']:,}.")
    for name, audit in record["concepts"].items():
        typer.echo(f"{name}: rank removed {audit['rank']}, variance changed {audit['variance_changed']:.1%}")
        lines = {
            "majority class": audit["majority"],
            "linear probe, before erasure": audit["original_accuracy"],
            "linear probe, refitted after": audit["refit_accuracy"],
            "nearest neighbours, after": audit["nonlinear_accuracy"],
        }
        for title, accuracy in lines.items():
            typer.echo(f"  {title:<30}{'too few rows' if accuracy is None else f'{accuracy:.1%}'}")
        typer.echo(f"  {'linear probe on train, after':<30}{audit['linear_accuracy']:.1%}")
        typer.echo(f"  {'its largest class AUC':<30}{max(audit['class_auc'].values(), default=float('nan')):.2f}")
    for warning in record["warnings"]:
        typer.echo(f"Warning: {warning}", err=True)
    if record["stop_reason"] not in (None, "majority"):
        typer.echo(f"Warning: INLP stopped before it reached majority ({record['stop_reason']}).", err=True)
    typer.echo("The erasure is linear only: other readers may still find the concept.")
