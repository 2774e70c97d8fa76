"""The verb that scores new texts with a saved probe."""

from pathlib import Path
from typing import Annotated

import typer

from unprobe.cli.display import arguments_as_flags, progress_bars, say, without_advice
from unprobe.cli.options import Force
from unprobe.corpus.options import Options
from unprobe.corpus.wording import count
from unprobe.keywords import Chosen, names
from unprobe.models.spec import Machine
from unprobe.study.verbs import APPLY_MACHINE, APPLY_READING

_OF_A_RUN = "Of a run folder"
_SHARED = [name for group in (APPLY_MACHINE, APPLY_READING) for name, _, _ in group.options()]
FLAGS = [
    "--" + name.replace("_", "-")
    for name in (*_SHARED, "out", "activations", "model", "task", "layer", "kind", "tokens", "positive", "force")
]


def apply(
    probe: Annotated[Path, typer.Argument(help="A saved probe, or a run folder.", show_default=False)],
    texts: Annotated[
        Path, typer.Argument(help="A corpus, a .txt file with a text a line, or arrays.", show_default=False)
    ],
    out: Annotated[
        Path, typer.Option(help="A .csv, .tsv or .jsonl file, or .html for shaded tokens.", show_default=False)
    ],
    activations: Annotated[
        Path | None, typer.Option(help="Arrays to score, with a row for each of the table's.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="Where the probe's model is now, or which one of a run's several.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="Which task's probe.", rich_help_panel=_OF_A_RUN)] = None,
    layer: Annotated[int | None, typer.Option(help="Default: the best layer.", rich_help_panel=_OF_A_RUN)] = None,
    kind: Annotated[
        str | None, typer.Option(help="Which kind of probe. Default: linear.", rich_help_panel=_OF_A_RUN)
    ] = None,
    tokens: Annotated[bool, typer.Option("--tokens", help="Give each token's score.")] = False,
    positive: Annotated[str | None, typer.Option(help="The class that tokens are scored for.")] = None,
    force: Force = False,
    *,
    machine: Annotated[Chosen, APPLY_MACHINE],
    reading: Annotated[Chosen, APPLY_READING],
) -> None:
    """Score new texts with a saved probe, and write their rows back with its predictions."""
    from unprobe.api.applying import chosen_probes, described, make_way, score, write
    from unprobe.applying.tokens import TokenScores
    from unprobe.applying.writing import is_page

    def note(text: str) -> None:
        say(f"Note: {without_advice(text, FLAGS)}", err=True)

    make_way(out, probe, [texts, activations], force)
    with arguments_as_flags():
        fitted, model = chosen_probes(probe, model, task, layer, kind)
    on, options = Machine.parse(machine, "The options"), Options.parse(reading, "The options")
    with progress_bars() as bars:
        scored = score(
            fitted, texts, activations, model=model, machine=on, reading=options, note=note, progress=bars,
            tokens=tokens or is_page(out), positive=positive and names(positive),
        )  # fmt: skip
    write(out, scored, fitted)
    columns = scored.marks if isinstance(scored, TokenScores) else scored
    rows = len(scored.texts if isinstance(scored, TokenScores) else next(iter(scored.values())))
    flagged = f", and flagged {sum(columns['flagged']):,}" if fitted[0].alarm_ and len(fitted) == 1 else ""
    say(f"Scored {count(rows, 'row')} with {described(fitted)}{flagged}, in {out}")
