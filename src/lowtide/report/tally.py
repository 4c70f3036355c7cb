"""Sums of a run's jobs, which are kept up as it goes so that nothing need read the whole ledger again."""

from collections import Counter
from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from lowtide.ledger import Entry, Outcome


class Part(BaseModel):
    """A client's jobs in one region, whose figures are all of the same kinds."""

    client: str
    region: str
    energy_kind: str
    intensity_kind: str
    jobs: int = 0
    energy_j: float = 0.0
    carbon_g: float = 0.0


class Tally:
    def __init__(self) -> None:
        self.outcomes: Counter[Outcome] = Counter()
        self.rounds: Counter[str] = Counter()  # in which each client's update was used
        self.final_scores: dict[str, dict[str, float]] = {}
        self.samples_trained = 0
        self._parts: dict[tuple[str, str, str, str], Part] = {}

    @property
    def parts(self) -> list[Part]:
        return [part.model_copy() for _, part in sorted(self._parts.items())]

    def counting(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Add each entry as it goes by."""
        for entry in entries:
            self._add(entry)
            yield entry

    def _add(self, entry: Entry) -> None:
        name = entry.job.client
        key = name, entry.region, entry.energy_kind, entry.intensity_kind
        if not (part := self._parts.get(key)):
            part = self._parts[key] = Part(**dict(zip(Part.model_fields, key, strict=False)))
        part.jobs += 1
        part.energy_j += entry.energy_j
        part.carbon_g += entry.grams
        self.outcomes[entry.outcome] += 1
        if entry.report and entry.job.kind == "train":
            self.rounds[name] += 1
            self.samples_trained += entry.report.trained_samples
        if entry.report and entry.job.kind == "evaluate" and entry.job.round:
            self.final_scores[name] = entry.report.scores
