"""The verbs that run a study or redraw its report."""

from pathlib import Path
from typing import Annotated

import typer

from unprobe.keywords import Chosen
from unprobe.models.spec import Machine
from unprobe.study import verbs
from unprobe.study.spec import Study

SourceArgument = Annotated[
    Path | None,
    typer.Argument(metavar="[CORPUS or STUDY.toml]", help="Default: the built-in demo corpus.", show_default=False),
]
ModelFlags = Annotated[Chosen, verbs.MODEL]
MachineFlags = Annotated[Chosen, verbs.MACHINE]
LaunchFlags = Annotated[Chosen, verbs.LAUNCH]
ReadingFlags = Annotated[Chosen, verbs.READING]


def probe(
    source: SourceArgument = None,
    *,
    study: Annotated[Chosen, verbs.PROBE],
    model: ModelFlags,
    launch: LaunchFlags,
    machine: MachineFlags,
    reading: ReadingFlags,
) -> None:
    """Probe each task at each layer, beside its baselines, and write a report. Nothing is erased."""
    _start(verbs.probe(source, study, model, reading), source, launch, machine)


def run(
    source: SourceArgument = None,
    *,
    study: Annotated[Chosen, verbs.RUN],
    model: ModelFlags,
    launch: LaunchFlags,
    machine: MachineFlags,
    reading: ReadingFlags,
) -> None:
    """Probe each task, erase each in turn with controls, and write a report."""
    _start(verbs.run(source, study, model, reading), source, launch, machine)


def paper(
    data: Annotated[Path | None, typer.Option(help="The paper's splits. Default: download them.")] = None,
    *,
    study: Annotated[Chosen, verbs.PAPER],
    model: Annotated[Chosen, verbs.PAPER_MODEL],
    launch: LaunchFlags,
    machine: MachineFlags,
) -> None:
    """Rerun the paper by its own recipe, and print its Table 2 beside the result."""
    _start(verbs.paper(data, study, model), None, launch, machine, name="paper")


def amnesic(
    source: SourceArgument = None,
    *,
    amnesic: Annotated[Chosen, verbs.AMNESIC],
    study: Annotated[Chosen, verbs.AMNESIC_STUDY],
    model: ModelFlags,
    launch: LaunchFlags,
    machine: MachineFlags,
    reading: ReadingFlags,
) -> None:
    """Erase a concept inside the model at each layer, and score its predictions, minimal pairs or classifier."""
    _start(verbs.amnesic(source, amnesic, study, model, reading), source, launch, machine)


def steer(
    source: SourceArgument = None,
    *,
    steering: Annotated[Chosen, verbs.STEER],
    study: Annotated[Chosen, verbs.STEER_STUDY],
    model: ModelFlags,
    launch: LaunchFlags,
    machine: MachineFlags,
    reading: ReadingFlags,
) -> None:
    """Add a concept's direction inside a decoder at several strengths, with the effect, its cost and samples."""
    _start(verbs.steer(source, steering, study, model, reading), source, launch, machine)


def fair(
    source: SourceArgument = None,
    *,
    fairness: Annotated[Chosen, verbs.FAIR],
    study: Annotated[Chosen, verbs.FAIR_STUDY],
    model: ModelFlags,
    launch: LaunchFlags,
    machine: MachineFlags,
    reading: ReadingFlags,
) -> None:
    """Measure a classifier's accuracy and its gaps between groups, before and after erasing those groups."""
    _start(verbs.fair(source, fairness, study, model, reading), source, launch, machine)


def report(folder: Annotated[Path, typer.Argument(help="A run folder.", show_default=False)]) -> None:
    """Redraw a run's report, figures and tables from its results."""
    from unprobe.cli.launch import redraw

    redraw(folder)


def _start(study: Study, source: Path | None, launch: Chosen, machine: Chosen, name: str | None = None) -> None:
    from unprobe.cli.launch import start

    how = verbs.Launch.parse(launch, "The options")
    # A study file says all that is to be in the folder. Options add to what is there.
    start(
        study,
        Machine.parse(machine, "The options"),
        adds=not verbs.is_study_file(source),
        name=name,
        **how.model_dump(),
    )
