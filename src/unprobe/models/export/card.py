"""The model card of an export."""

import json
import textwrap
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from unprobe.models.export.kind import SAMPLE_TEXTS, Export

FORMAT_VERSION = 1
RECORD_FILE = "unprobe.json"
LIMITS = """\
- The erasure is linear only. A non-linear reader, such as an MLP, can often still read the concept.
- Any guarantee is for the data that the eraser was fitted on, and for the concept as it was labelled there.
- Whatever goes together with the concept is partly erased with it.
- It does not make a model fair. Where groups differ in their base rates, erasure can widen or reverse a gap.
- The base model's licence and limits still apply."""


def write_card(folder: Path, export: Export, difference: float) -> None:
    """Users' labels and names go only into JSON, which Markdown shows as code."""
    files, projection = export.source.files, export.projection
    base = files.name if files.commit else Path(files.name).name
    record = {
        "format_version": FORMAT_VERSION,
        "unprobe": version("unprobe"),
        "base_model": base,
        "base_revision": export.source.revision,
        "method": projection.method,
        "directions_removed": projection.rank,
        "dimensions": projection.dim,
        "classes_erased": projection.labels,
        "fitted_on": projection.origin and asdict(projection.origin) | {"model": base},
        "largest_difference": difference,
    }
    described, (library, loader) = json.dumps(record, indent=1), export.loader
    tags = [f"library_name: {library.replace('_', '-')}", "tags: [concept-erasure, unprobe]"]
    tags += [f"base_model: {json.dumps(base)}"] * bool(files.commit)
    load = f"{loader}.from_pretrained" if library == "transformers" else loader
    paragraphs = [
        "\n".join(["---", *tags, "---"]),
        "# A model with a concept erased",
        f"This is {export.title}. {export.effect}",
        f'```python\nfrom {library} import {loader}\n\nmodel = {load}("PATH/TO/THIS/FOLDER")\n```',
        "## What was erased",
        "Below, `task` is the concept. If `given` names a second one, only what it adds beyond that is gone.",
        textwrap.indent(described, "    "),
        "## Checks",
        f"On {len(SAMPLE_TEXTS)} sample texts in float32, its outputs differ by at most {difference:.1e} from those of "
        "the base model with the eraser applied by hooks. A lower precision rounds a little of the concept back in.",
        *export.cautions,
        "## Limits",
        LIMITS,
    ]
    (folder / "README.md").write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")
    (folder / RECORD_FILE).write_text(described + "\n", encoding="utf-8")
