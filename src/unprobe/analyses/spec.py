"""The settings that every analysis has. No module named `spec` imports torch, so that `--help` is quick."""

from typing import Annotated

from pydantic import AfterValidator, Field

from unprobe.corpus.multi_label import is_label_of
from unprobe.corpus.spec import CorpusSpec
from unprobe.models.spec import ModelSpec
from unprobe.options import Count, Flag, Names, distinct
from unprobe.selection.spec import Selection

FORMAT_VERSION = 2
FOLD_KEYS = ("folds", "repeats", "split_seed")


def _known_eraser(name: str) -> str:
    from unprobe.erasers.methods import method_named

    if method_named(name).ablates:
        raise ValueError("units are ablated by the --top-k or --units of amnesic, and not by an eraser's name")
    return name


Erasers = Annotated[list[Annotated[str, AfterValidator(_known_eraser)]], AfterValidator(distinct)]
TopK = Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=1), AfterValidator(distinct)]
LAYERS = Flag("Such as 12, 0,4,8 or 0-12. Default: all.")
SEEDS = Flag("Seeds of the random controls. Default: 0,1,2.")


class CommonSpec(Selection):
    format_version: int = FORMAT_VERSION
    tasks: Annotated[Names | None, Flag("Columns of labels, such as upos,deprel.")] = None
    activations: Annotated[
        str | None, Flag("Arrays in place of a model: .npz, .safetensors, .npy, or a folder of .npy, one a layer.")
    ] = None
    folds: Annotated[
        int | None, Field(ge=1, le=100), Flag("Cross-validate, or with 1 use a single split. Default: 5 on small data.")
    ] = None
    repeats: Annotated[
        int | None,
        Field(ge=1, le=100),
        Flag("How often to repeat the cross-validation. Default: up to 3, by its size."),
    ] = None
    split_seed: Annotated[Count, Flag("The seed of the folds, or of a single split that is cut.")] = 0
    corpus: CorpusSpec = CorpusSpec()
    model: ModelSpec = ModelSpec()

    @property
    def cross_validates(self) -> bool:
        """Once a study is prepared."""
        return (self.folds or 1) > 1

    @property
    def label_tasks(self) -> list[str]:
        """Those of a column of several labels, which the report takes together. A lone one is a task like any other."""
        tasks = [task for task in self.tasks or [] if is_label_of(self.corpus.multi_label, task)]
        return tasks if len(tasks) > 1 else []

    def title_of(self, task: str) -> str:
        return task.partition("=")[0] if task in self.label_tasks else task

    @property
    def class_tasks(self) -> list[str]:
        return [task for task in self.tasks or [] if task not in (self.numeric or [])]
