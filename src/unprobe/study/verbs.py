"""The study that each verb asks for, given its options. Python and the command line both come through here."""

from itertools import cycle
from pathlib import Path
from typing import Annotated, cast

from pydantic import Field

from unprobe.analyses.fairness.spec import FairnessSettings
from unprobe.analyses.reliance.spec import AmnesicSpec, SteeringSettings
from unprobe.analyses.spec import FOLD_KEYS
from unprobe.corpus.options import Options
from unprobe.errors import UnprobeError
from unprobe.keywords import Chosen, Group
from unprobe.measure.names import SPARSE
from unprobe.models.spec import Machine, ModelSpec, name_and_revision
from unprobe.options import Flag, Settings
from unprobe.study.spec import Study, load_study, parse_study

Source = object
"""The path of a corpus or of a study file, None for the demo corpus, or else data that is in memory."""


class Launch(Settings):
    out: Annotated[Path | None, Flag("The run folder. Default: under runs/. A rerun resumes.")] = None
    dry_run: Annotated[bool, Flag("List the jobs, the disk needed and the time, if long. Then stop.")] = False
    workers: Annotated[int | None, Field(ge=1), Flag("Start a local Dask cluster.")] = None
    scheduler: Annotated[str | None, Flag("Join the Dask cluster at this address.")] = None


LAUNCH, MACHINE = Group(Launch, "Running"), Group(Machine, "Machine")
MODEL, READING = Group(ModelSpec, "Model"), Group(Options, "Reading the corpus")
PROBE = Group(Study, "Study", only=set(Study.model_fields) - {"erasers"})
RUN = Group(Study, "Study")
PAPER, PAPER_MODEL = Group(Study, "Study", only=["layers", "references"]), Group(ModelSpec, "Model", only=["name"])
AMNESIC = Group(AmnesicSpec, "Amnesic")
AMNESIC_STUDY = Group(Study, "Amnesic", only=["tasks", "references", "where", "ignore_labels", "numeric"])
STEER, STEER_STUDY = Group(SteeringSettings, "Steering"), Group(Study, "Steering", only=["where", "ignore_labels"])
APPLY_MACHINE = Group(Machine, "Machine", only=["device", "device_map", "trust_remote_code"])
APPLY_READING = Group(
    Options, "Reading the texts", only=set(Options.model_fields) - {"split_column", "test_column", "split_by"}
)
FAIR = Group(FairnessSettings, "Fairness")
FAIR_STUDY = Group(Study, "Fairness", only=["where", "ignore_labels", "activations", *FOLD_KEYS])
WHAT_IS_DONE = {"erasers", "top_k", "units"}


def probe(source: Source, study: Chosen, model: Chosen, reading: Chosen) -> Study:
    only_probing = {"probing": True, "erasing": False} | dict.fromkeys(["erasers", "amnesic", "steering", "fairness"])
    return _laid_over(_study_of(source), study | only_probing, model, reading)


def run(source: Source, study: Chosen, model: Chosen, reading: Chosen) -> Study:
    erasing = {"erasing": True} if "erasers" in study else {}
    return _laid_over(_study_of(source), study | erasing, model, reading)


def paper(source: Source, study: Chosen, model: Chosen) -> Study:
    corpus = {"builtin": "paper"} if source is None else {"path": str(source)} if isinstance(source, Path) else {}
    recipe = parse_study({"corpus": corpus, "recipe": "paper", "tasks": ["ccg", "sem"], "seeds": [0], "folds": 1})
    return _laid_over(recipe, study, model, {})


def amnesic(source: Source, own: Chosen, study: Chosen, model: Chosen, reading: Chosen) -> Study:
    base = _study_of(source, probing=False)
    # Here --tasks means this part's tasks, so it overrides those that a study file gave it.
    section = base.amnesic.model_dump(exclude={"tasks"} & set(study), exclude_none=True) if base.amnesic else {}
    if own.keys() & WHAT_IS_DONE:
        section = {key: value for key, value in section.items() if key not in WHAT_IS_DONE}
    return _laid_over(base, study | {"amnesic": section | own}, model, reading)


def steer(source: Source, own: Chosen, study: Chosen, model: Chosen, reading: Chosen) -> Study:
    if "probe" in own:
        from unprobe.study.steering_probe import settings_from_probe

        own, model = settings_from_probe(own, model)
    base = _with_section(_study_of(source, probing=False), "steering", own, task=own.get("concept", ""))
    return _laid_over(base, study, model, reading)


def fair(source: Source, own: Chosen, study: Chosen, model: Chosen, reading: Chosen) -> Study:
    base = _with_section(_study_of(source, probing=False), "fairness", own, task=own["task"])
    return _laid_over(base, study, model, reading)


def is_study_file(source: Source) -> bool:
    return isinstance(source, Path) and source.suffix.lower() == ".toml"


def _study_of(source: Source, probing: bool = True) -> Study:
    if source is None:
        # The demo is meant to be quick.
        return parse_study({"corpus": {"builtin": "demo"}, "probing": probing, "seeds": [0]})
    if not isinstance(source, Path):
        return parse_study({"probing": probing})
    return (
        load_study(source)
        if is_study_file(source)
        else parse_study({"corpus": {"path": str(source)}, "probing": probing})
    )


def _with_section(base: Study, name: str, options: Chosen, task: object) -> Study:
    """The options override that section of a study file. A study of nothing else has only that `task`."""
    settings = base.model_dump(exclude_none=True)
    tasks = {} if base.tasks or base.probing else {"tasks": [task]}
    return parse_study(settings | tasks | {name: settings.get(name, {}) | options}, "The options")


def _laid_over(base: Study, study: Chosen, model: Chosen, reading: Chosen) -> Study:
    settings = base.model_dump(exclude_none=True)
    if model and (study.get("activations") or base.activations):
        raise UnprobeError("--activations takes the place of a model, so --model and its options do not apply.")
    settings["model"] |= model
    names, revisions = (cast(list[str], model.get(key, [])) for key in ("name", "revision"))
    if names or revisions:
        (name, revision), *others = _models(base, names, revisions)
        settings["model"] |= {"name": name, "revision": revision}
        settings["compare_with"] = [f"{name}@{revision}" if revision else name for name, revision in others] or None
    settings["corpus"] |= reading
    if "probes" in study and SPARSE not in cast(list[str], study["probes"]):
        settings.pop("top_k", None)
    if study.get("folds") == 1:
        # A study file has the repeats of the cross-validation that this replaces.
        settings.pop("repeats", None)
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
