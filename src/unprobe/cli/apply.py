"""The verb that scores new texts with a saved probe."""

from pathlib import Path
from typing import Annotated

import typer

from unprobe.cli.display import arguments_as_flags, progress_bars, say, without_advice
from unprobe.cli.options import Force
from unprobe.corpus.options import Options
from unprobe.corpus.wording import count
from unprobe.keywords import Chosen
from unprobe.models.spec import Machine
from unprobe.study.verbs import APPLY_MACHINE, APPLY_READING

_OF_A_RUN = "Of a run folder"
_SHARED = [name for group in (APPLY_MACHINE, APPLY_READING) for name, _, _ in group.options()]
FLAGS = [
    "--" + name.replace("_", "-")
    for name in (*_SHARED, "out", "activations", "model", "task", "layer", "kind", "force")
]


def apply(
    probe: Annotated[Path, typer.Argument(help="A saved probe, or a run folder.", show_default=False)],
    texts: Annotated[
        Path, typer.Argument(help="A corpus, a .txt file with a text a line, or arrays.", show_default=False)
    ],
    out: Annotated[Path, typer.Option(help="A .csv, .tsv or .jsonl file.", show_default=False)],
    activations: Annotated[
        Path | None, typer.Option(help="Arrays to score, with a row for each of the table's.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="Where the probe's model is now, or which one of a run's several.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="If it has several.", rich_help_panel=_OF_A_RUN)] = None,
    layer: Annotated[int | None, typer.Option(help="Default: the best on dev.", rich_help_panel=_OF_A_RUN)] = None,
    kind: Annotated[str | None, typer.Option(help="Default: linear.", rich_help_panel=_OF_A_RUN)] = None,
    force: Force = False,
    *,
    machine: Annotated[Chosen, APPLY_MACHINE],
    reading: Annotated[Chosen, APPLY_READING],
) -> None:
    """Score new texts with a saved probe, and write their rows back with its predictions."""
    from unprobe.api.applying import chosen_probe, make_way, score
    from unprobe.applying.writing import write_rows

    def note(text: str) -> None:
        say(f"Note: {without_advice(text, FLAGS)}", err=True)

    make_way(out, probe, [texts, activations], force)
    with arguments_as_flags():
        fitted, model = chosen_probe(probe, model, task, layer, kind)
    on, options = Machine.parse(machine, "The options"), Options.parse(reading, "The options")
    with progress_bars() as bars:
        columns = score(fitted, texts, activations, model=model, machine=on, reading=options, note=note, progress=bars)
    write_rows(out, list(columns), zip(*columns.values(), strict=True))
    used = f"the {fitted.title}"
    if origin := fitted.origin_:
        used += f" for {origin.task} at layer {origin.layer} of {Path(origin.model).name}"
    say(f"Scored {count(len(next(iter(columns.values()))), 'row')} with {used}, in {out}")
