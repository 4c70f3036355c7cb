"""Carbon data as people download it. What cannot be read for certain is refused, with the reason."""

from dataclasses import dataclass
from datetime import tzinfo


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What a user says of files that do not say it themselves."""

    region: str | None = None
    grams_per_unit: float | None = None  # gCO2/kWh
    zone: tzinfo | None = None


NO_HINTS = Hints()
