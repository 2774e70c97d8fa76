"""Finding the model that a saved probe or eraser was fitted on."""

from pathlib import Path

from unprobe.errors import UnprobeError
from unprobe.models.loading.revisions import as_first_hashed
from unprobe.models.loading.source import ModelSource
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
            f"The {what} was fitted on a local model, {Path(name).name}, which is gone or on another machine. "
            "Give its folder with --model."
        )
    if name == origin.model and not (is_local or revision):
        # An adapter's revision is followed by that of its base.
        revision = origin.revision.partition("+")[0]
    source = ModelSource.of(name, revision)
    if origin.revision != (source.revision if origin.hashes_all_files else as_first_hashed(source.revision)):
        if as_first_hashed(origin.revision) == as_first_hashed(source.revision):
            raise UnprobeError(
                f"The {what} is another model's: the chat template, the tokenizer or a module of {name} has changed "
                "since it was fitted."
            )
        theirs, ours = (each.removeprefix("sha256:")[:8] for each in (origin.revision, source.revision))
        raise UnprobeError(
            f"The {what} is another model's. It was fitted on {origin.model} (revision {theirs}), and this is {name} "
            f"(revision {ours})."
        )
    return source
