"""The verb that scores new texts with a saved probe."""

from pathlib import Path
from typing import Annotated

import typer

from unprobe.cli.display import arguments_as_flags, progress_bars, say, without_advice
from unprobe.cli.options import Chosen, Force, Group
from unprobe.corpus.options import Options
from unprobe.corpus.wording import count
from unprobe.errors import UnprobeError
from unprobe.models.spec import Machine

_OF_A_RUN = "Of a run folder"
_READING = set(Options.model_fields) - {"split_column", "test_column", "split_by"}
_MACHINE = ("device", "device_map", "trust_remote_code")
FLAGS = [
    "--" + name.replace("_", "-") for name in (*_READING, *_MACHINE, "out", "model", "task", "layer", "kind", "force")
]


def apply(
    probe: Annotated[Path, typer.Argument(help="A saved probe, or a run folder.", show_default=False)],
    texts: Annotated[Path, typer.Argument(help="A corpus, or a .txt file with a text a line.", show_default=False)],
    out: Annotated[Path, typer.Option(help="A .csv, .tsv or .jsonl file.", show_default=False)],
    model: Annotated[
        str | None, typer.Option(help="Where the probe's model is now, or which one of a run's several.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="If it has several.", rich_help_panel=_OF_A_RUN)] = None,
    layer: Annotated[int | None, typer.Option(help="Default: the best on dev.", rich_help_panel=_OF_A_RUN)] = None,
    kind: Annotated[str | None, typer.Option(help="Default: linear.", rich_help_panel=_OF_A_RUN)] = None,
    force: Force = False,
    *,
    machine: Annotated[Chosen, Group(Machine, "Machine", only=_MACHINE)],
    reading: Annotated[Chosen, Group(Options, "Reading the texts", only=_READING)],
) -> None:
    """Score new texts with a saved probe, and write their rows back with its predictions."""
    from unprobe.applying.scoring import encoder_of, origin_of, score_into
    from unprobe.applying.texts import read_texts
    from unprobe.applying.writing import check_out
    from unprobe.corpus.corpus import is_chat
    from unprobe.loading import load
    from unprobe.overwriting import make_way_for
    from unprobe.study.record import inputs_behind
    from unprobe.study.run import open_run

    check_out(out)
    make_way_for(out, [texts, *inputs_behind(probe, out)], force)
    if probe.is_dir():
        run = open_run(probe)
        # Among several, --model chooses one, which is then looked for where the run found it.
        chosen, model = (model, None) if len(run.models) > 1 else (None, model)
        with arguments_as_flags():
            fitted = run.probe(task, "best" if layer is None else layer, kind=kind or "linear", model=chosen)
    elif (task, layer, kind) != (None, None, None):
        raise UnprobeError(f"--task, --layer and --kind choose among a run's probes, and {probe} is not a run folder.")
    else:
        fitted = load(probe)  # type: ignore[assignment]
    origin = origin_of(fitted, probe)
    corpus = read_texts(texts, Options.parse(reading, "The options"), origin)
    for note in corpus.notes:
        say(f"Note: {without_advice(note, FLAGS)}", err=True)
    if origin.chat and not is_chat(corpus):
        say("Note: The probe was fitted on conversations, so each text is taken as a user's turn.", err=True)
    encoder = encoder_of(origin, model, Machine.parse(machine, "The options"))
    with progress_bars() as progress:
        rows = score_into(out, fitted, encoder, corpus, progress)
    probe_used = f"the {fitted.title} for {origin.task} at layer {origin.layer} of {Path(origin.model).name}"
    say(f"Scored {count(rows, 'row')} with {probe_used}, in {out}")
