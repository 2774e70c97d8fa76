"""The settings that every analysis has. No module named `spec` imports torch, so that `--help` is quick."""

from typing import Annotated

from pydantic import AfterValidator

from unprobe.corpus.spec import CorpusSpec
from unprobe.models.spec import ModelSpec
from unprobe.options import Flag, Names, distinct
from unprobe.selection.spec import Selection

FORMAT_VERSION = 2


def _known_eraser(name: str) -> str:
    from unprobe.erasers.methods import method_named

    method_named(name)
    return name


Erasers = Annotated[list[Annotated[str, AfterValidator(_known_eraser)]], AfterValidator(distinct)]
LAYERS = Flag("Such as 12, 0,4,8 or 0-12. Default: all.")
SEEDS = Flag("Seeds of the random controls. Default: 0,1,2.")


class CommonSpec(Selection):
    format_version: int = FORMAT_VERSION
    tasks: Annotated[Names | None, Flag("Tag columns, such as upos,deprel.")] = None
    activations: Annotated[
        str | None, Flag("Arrays in place of a model: .npz, .safetensors, .npy, or a folder of .npy, one a layer.")
    ] = None
    corpus: CorpusSpec = CorpusSpec()
    model: ModelSpec = ModelSpec()

    @property
    def class_tasks(self) -> list[str]:
        return [task for task in self.tasks or [] if task not in (self.numeric or [])]
