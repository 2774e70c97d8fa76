"""What `steer --probe` takes from its probe: the model, the site, the layer and the concept."""

from pathlib import Path
from typing import cast

from unprobe.keywords import Chosen
from unprobe.measure.in_model.steering import probe_to_steer_along
from unprobe.models.loading.provenance import source_for
from unprobe.study.run import best_probe_file, open_run


def settings_from_probe(own: Chosen, model: Chosen) -> tuple[Chosen, Chosen]:
    """The options of steering and of the model, with what they leave out filled in. A run gives its linear probe."""
    if (path := Path(str(own["probe"])).expanduser()).is_dir():
        path = best_probe_file(open_run(path), cast(str | None, own.get("concept")))
    probe, origin = probe_to_steer_along(path)
    defaults: Chosen = {"concept": origin.task, "layers": [origin.layer]}
    if probe.alarm_ or len(probe.classes_) == 2:
        defaults["toward"] = str(probe.classes_[probe.is_positive(None)][0])
    of_model: Chosen = {"site": origin.site, "dtype": origin.dtype, "verbatim": origin.verbatim}
    if "name" not in model and "revision" not in model:
        files = source_for(origin, None, "probe").files
        of_model["name"] = [f"{files.name}@{files.commit}" if files.commit else files.name]
    return defaults | own | {"probe": str(path)}, of_model | model
