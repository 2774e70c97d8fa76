"""Bringing a study file of an earlier format up to the present one, with its meaning unchanged."""

from collections.abc import Mapping
from typing import Any

from unprobe.analyses.interventions.spec import POSITION_NAMES, WORDS
from unprobe.analyses.spec import FORMAT_VERSION


def migrated(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 cut its splits with no regard to copies, and added a BOS token only when asked."""
    if settings.get("format_version") != 1:
        return dict(settings)
    study = {**settings, "format_version": FORMAT_VERSION}
    _set_default(study, "corpus", group_copies=False)
    if study.get("probing", True) or "fairness" in study:
        _set_default(study, "model", bos=False)
    if isinstance(amnesic := study.get("amnesic"), dict) and isinstance(amnesic.get("positions"), list):
        study["amnesic"] = amnesic | {"positions": list(map(_unambiguous, amnesic["positions"]))}
    return study


def _set_default(study: dict[str, Any], section: str, **defaults: object) -> None:
    if isinstance(given := study.get(section, {}), dict):
        study[section] = defaults | given


def _unambiguous(position: Any) -> Any:
    """A listed word that is also a position's name was a word. It still is, with a capital."""
    if not (isinstance(position, str) and WORDS in position):
        return position
    before, _, listed = position.partition(WORDS)
    first, *others = listed.split(",")
    words = [word.strip().capitalize() if word.strip() in POSITION_NAMES else word for word in others]
    return before + WORDS + ",".join([first, *words])
