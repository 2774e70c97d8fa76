"""The base of the analyses that build on probing's jobs."""

from collections.abc import Mapping
from typing import ClassVar, TypeVar

from unprobe.analyses.base import Analysis, Subject, Workspace
from unprobe.analyses.probing.spec import ProbingSpec
from unprobe.analyses.probing.sweep import Sweep
from unprobe.analyses.sources import MODEL, UNTRAINED

Spec = TypeVar("Spec", bound=ProbingSpec)


class AfterProbing(Analysis[Spec]):
    """It takes the tasks and layers that probing has filled in. `own_keys` are its settings beyond probing's."""

    own_keys: ClassVar[tuple[str, ...]] = ()

    def __init__(self, spec: Spec, subject: Subject) -> None:
        super().__init__(spec, subject)
        self.tasks, self.layers = spec.tasks or [], spec.layers or []
        self.grid = tuple(spec.C) if spec.C else None

    def sweep(self, workspace: Workspace, source: str = MODEL) -> Sweep:
        return Sweep(self.spec, self.subject, workspace, source)

    def untrained(self, workspace: Workspace) -> Sweep | None:
        """None if the study has no references, or the untrained model failed."""
        return self.sweep(workspace, UNTRAINED) if self.spec.references and UNTRAINED in workspace.references else None

    @classmethod
    def carried_on(cls, old: Spec, new: Spec) -> Mapping[str, object]:
        return {key: getattr(old, key) for key in cls.own_keys if old.probing and not new.probing}
