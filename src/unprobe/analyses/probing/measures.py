"""How the report words each measure that a verdict may rest on."""

from dataclasses import dataclass

from unprobe.analyses.probing.verdicts import ACCURACY, AUC, LOSS, R2
from unprobe.metrics.estimate import Interval
from unprobe.report.phrases import interval, number


@dataclass(frozen=True)
class Measure:
    """`unit` follows a value, and `lead_unit` a difference."""

    title: str
    axis: str
    lead_unit: str
    unit: str = ""
    digits: int = 3
    scale: float = 1

    def worded(self, value: float | None) -> str:
        return number(value, self.digits, self.scale) + self.unit * (value is not None)

    def with_interval(self, found: Interval | None) -> str:
        return interval(found, self.digits, self.scale, self.unit)


MEASURES = {
    ACCURACY: Measure("Accuracy", "Test accuracy (%)", " points", "%", digits=1, scale=100),
    AUC: Measure("AUC", "Test AUC", " of AUC"),
    LOSS: Measure("The loss saved", "Test loss saved (nats)", " nats", " nats"),
    R2: Measure("R²", "Test R²", " of R²"),
}


def lead_in_words(lead: Interval | None, name: str) -> str:
    return interval(lead, MEASURES[name].digits, MEASURES[name].scale, MEASURES[name].lead_unit)
