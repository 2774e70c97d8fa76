"""The verbs that run a study or redraw its report."""

from itertools import cycle
from pathlib import Path
from typing import Annotated, cast

import typer
from pydantic import Field

from unprobe.analyses.fairness.spec import FairnessSettings
from unprobe.analyses.interventions.spec import AmnesicSpec
from unprobe.analyses.steering.spec import SteeringSettings
from unprobe.cli.corpora import ReadingFlags
from unprobe.cli.options import Chosen, Group
from unprobe.errors import UnprobeError
from unprobe.models.spec import Machine, ModelSpec, name_and_revision
from unprobe.options import Flag, Settings
from unprobe.study.spec import Study, load_study, parse_study


class Launch(Settings):
    out: Annotated[Path | None, Flag("The run folder. Default: under runs/. A rerun resumes.")] = None
    dry_run: Annotated[bool, Flag("List the jobs and the disk needed, and stop.")] = False
    workers: Annotated[int | None, Field(ge=1), Flag("Start a local Dask cluster.")] = None
    scheduler: Annotated[str | None, Flag("Join the Dask cluster at this address.")] = None


SourceArgument = Annotated[
    Path | None,
    typer.Argument(metavar="[CORPUS or STUDY.toml]", help="Default: the built-in demo corpus.", show_default=False),
]
ModelFlags = Annotated[Chosen, Group(ModelSpec, "Model")]
MachineFlags = Annotated[Chosen, Group(Machine, "Machine")]
LaunchFlags = Annotated[Chosen, Group(Launch, "Running")]


def probe(
    source: SourceArgument = None,
    *,
    study: Annotated[Chosen, Group(Study, "Study", only=set(Study.model_fields) - {"erasers"})],
    model: ModelFlags,
    launch: LaunchFlags,
    machine: MachineFlags,
    reading: ReadingFlags,
) -> None:
    """Probe each task at each layer, beside baselines and references, and write a report. Nothing is erased."""
    only_probing = {"probing": True, "erasing": False} | dict.fromkeys(["erasers", "amnesic", "steering", "fairness"])
    _start(_laid_over(_study_of(source), study | only_probing, model, reading), source, launch, machine)


def run(
    source: SourceArgument = None,
    *,
    study: Annotated[Chosen, Group(Study, "Study")],
    model: ModelFlags,
    launch: LaunchFlags,
    machine: MachineFlags,
    reading: ReadingFlags,
) -> None:
    """Probe each task, erase each in turn with controls, and write a report."""
    erasing = {"erasing": True} if "erasers" in study else {}
    _start(_laid_over(_study_of(source), study | erasing, model, reading), source, launch, machine)


def paper(
    data: Annotated[Path | None, typer.Option(help="The paper's splits. Default: download them.")] = None,
    *,
    study: Annotated[Chosen, Group(Study, "Study", only=["layers", "references"])],
    model: Annotated[Chosen, Group(ModelSpec, "Model", only=["name"])],
    launch: LaunchFlags,
    machine: MachineFlags,
) -> None:
    """Rerun the paper by its own recipe, and print its Table 2 beside the result."""
    corpus = {"path": str(data)} if data else {"builtin": "paper"}
    recipe = parse_study({"corpus": corpus, "recipe": "paper", "tasks": ["ccg", "sem"], "seeds": [0]})
    _start(_laid_over(recipe, study, model, {}), None, launch, machine, name="paper")


def amnesic(
    source: SourceArgument = None,
    *,
    amnesic: Annotated[Chosen, Group(AmnesicSpec, "Amnesic")],
    study: Annotated[
        Chosen, Group(Study, "Amnesic", only=["tasks", "references", "where", "ignore_labels", "numeric"])
    ],
    model: ModelFlags,
    launch: LaunchFlags,
    machine: MachineFlags,
    reading: ReadingFlags,
) -> None:
    """Erase a concept inside the model at each layer, and score its predictions, minimal pairs or classifier."""
    base = _study_of(source, probing=False)
    # Here --tasks means this part's tasks, so it overrides those that a study file gave it.
    section = base.amnesic.model_dump(exclude={"tasks"} & set(study), exclude_none=True) if base.amnesic else {}
    _start(_laid_over(base, study | {"amnesic": section | amnesic}, model, reading), source, launch, machine)


def steer(
    source: SourceArgument = None,
    *,
    steering: Annotated[Chosen, Group(SteeringSettings, "Steering")],
    study: Annotated[Chosen, Group(Study, "Steering", only=["where", "ignore_labels"])],
    model: ModelFlags,
    launch: LaunchFlags,
    machine: MachineFlags,
    reading: ReadingFlags,
) -> None:
    """Add a concept's direction inside a decoder at several strengths, with the effect, its cost and samples."""
    base = _with_section(_study_of(source, probing=False), "steering", steering, task=steering["concept"])
    _start(_laid_over(base, study, model, reading), source, launch, machine)


def fair(
    source: SourceArgument = None,
    *,
    fairness: Annotated[Chosen, Group(FairnessSettings, "Fairness")],
    study: Annotated[Chosen, Group(Study, "Fairness", only=["where", "ignore_labels"])],
    model: ModelFlags,
    launch: LaunchFlags,
    machine: MachineFlags,
    reading: ReadingFlags,
) -> None:
    """Measure a classifier's accuracy and its gaps between groups, before and after erasing those groups."""
    base = _with_section(_study_of(source, probing=False), "fairness", fairness, task=fairness["task"])
    _start(_laid_over(base, study, model, reading), source, launch, machine)


def report(folder: Annotated[Path, typer.Argument(help="A run folder.", show_default=False)]) -> None:
    """Redraw a run's report, figures and tables from its results."""
    from unprobe.cli.launch import redraw

    redraw(folder)


def _is_study_file(source: Path | None) -> bool:
    return source is not None and source.suffix.lower() == ".toml"


def _study_of(source: Path | None, probing: bool = True) -> Study:
    if source is None:
        # The demo is meant to be quick.
        return parse_study({"corpus": {"builtin": "demo"}, "probing": probing, "seeds": [0]})
    return (
        load_study(source)
        if _is_study_file(source)
        else parse_study({"corpus": {"path": str(source)}, "probing": probing})
    )


def _with_section(base: Study, name: str, options: Chosen, task: object) -> Study:
    """The options override that section of a study file. A study of nothing else has only that `task`."""
    settings = base.model_dump(exclude_none=True)
    tasks = {} if base.tasks or base.probing else {"tasks": [task]}
    return parse_study(settings | tasks | {name: settings.get(name, {}) | options}, "The options")


def _laid_over(base: Study, study: Chosen, model: Chosen, reading: Chosen) -> Study:
    settings = base.model_dump(exclude_none=True)
    settings["model"] |= model
    names, revisions = (cast(list[str], model.get(key, [])) for key in ("name", "revision"))
    if names or revisions:
        (name, revision), *others = _models(base, names, revisions)
        settings["model"] |= {"name": name, "revision": revision}
        settings["compare_with"] = [f"{name}@{revision}" if revision else name for name, revision in others] or None
    settings["corpus"] |= reading
    return parse_study(settings | study, "The options")


def _models(base: Study, names: list[str], revisions: list[str]) -> list[tuple[str, str | None]]:
    """Each one's name and revision. A study file's revisions belong to the models that it named, and go with them."""
    models = list(map(name_and_revision, names or [base.model.name, *(base.compare_with or [])]))
    if not revisions:
        return models
    if names and any(revision for _, revision in models):
        raise UnprobeError("Give either --revision or NAME@REVISION, and not both.")
    if len(models) not in (1, len(revisions)):
        raise UnprobeError("It is not clear which model each --revision is of. Write --model NAME@REVISION.")
    return [(name, revision) for (name, _), revision in zip(cycle(models), revisions)]


def _start(study: Study, source: Path | None, launch: Chosen, machine: Chosen, name: str | None = None) -> None:
    from unprobe.cli.launch import start

    how = Launch.parse(launch, "The options")
    # A study file says all that is to be in the folder. Options add to what is there.
    start(study, Machine.parse(machine, "The options"), adds=not _is_study_file(source), name=name, **how.model_dump())
