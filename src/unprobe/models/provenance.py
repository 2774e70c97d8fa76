"""Finding the model that a saved probe or eraser was fitted on."""

from pathlib import Path

from unprobe.errors import UnprobeError
from unprobe.models.source import ModelSource
from unprobe.models.spec import name_and_revision
from unprobe.saved import Origin


def source_for(origin: Origin | None, model: str | None, what: str) -> ModelSource:
    """`model` says where that is now. Any other is refused: its vectors would give nonsense."""
    if origin is None:
        return ModelSource.of(*name_and_revision(model or ""))
    name, revision = name_and_revision(model) if model else (origin.model, None)
    is_local = origin.revision.startswith("sha256:")
    if is_local and not model and not Path(name).is_dir():
        raise UnprobeError(
            f"The {what} was fitted on the model in {name}, which is gone. Give its folder with --model."
        )
    if name == origin.model and not (is_local or revision):
        # An adapter's revision is followed by that of its base.
        revision = origin.revision.partition("+")[0]
    if (source := ModelSource.of(name, revision)).revision != origin.revision:
        theirs, ours = (each.removeprefix("sha256:")[:8] for each in (origin.revision, source.revision))
        raise UnprobeError(
            f"The {what} is another model's. It was fitted on {origin.model} (revision {theirs}), and this is {name} "
            f"(revision {ours})."
        )
    return source
