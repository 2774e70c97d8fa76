"""The kinds of probe, by the names that study files and saved files use."""

from unprobe.errors import UnprobeError
from unprobe.probes.base import Probe
from unprobe.probes.linear import LinearProbe
from unprobe.probes.mass_mean import MassMeanProbe
from unprobe.probes.mlp import MLPProbe
from unprobe.probes.over_tokens import AttentionProbe, MaxProbe
from unprobe.probes.ridge import RidgeProbe
from unprobe.probes.sparse import SparseProbe
from unprobe.probes.structural import StructuralProbe

PROBES: dict[str, type[Probe]] = {
    probe.kind: probe
    for probe in (
        LinearProbe,
        MassMeanProbe,
        RidgeProbe,
        MLPProbe,
        SparseProbe,
        MaxProbe,
        AttentionProbe,
        StructuralProbe,
    )
}


def probe_named(name: str) -> type[Probe]:
    if name not in PROBES:
        raise UnprobeError(f"Unknown kind of probe {name!r}. Choose from {', '.join(PROBES)}.")
    return PROBES[name]
