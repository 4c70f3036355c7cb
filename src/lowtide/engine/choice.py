"""Why each client was or was not part of the latest round, in words for the operator."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from lowtide.ledger import Entry
from lowtide.selection import Candidate
from lowtide.units import counted, format_grams


@dataclass(frozen=True, kw_only=True)
class Choice:
    """The facts are kept, and put into words only for the clients that someone asks about."""

    round: int
    policy: str
    present: Collection[str]
    absences: Mapping[str, str]  # of those that were online
    candidates: Mapping[str, Candidate]
    wanted: Collection[str]
    reasons: Mapping[str, str]  # the selector's
    jobs: Mapping[str, Entry]

    def explain(self, name: str) -> str:
        if name not in self.present:
            return f"Not in round {self.round}: {self.absences.get(name, 'it was away when that began')}."
        if not (client := self.candidates.get(name)):
            return f"Skipped in round {self.round}: its battery did not cover a job."
        waited = self.round - client.last_round
        facts = f"{client.gco2_per_kwh:.0f} g/kWh, {format_grams(client.cost_g)} for a whole job, " + (
            f"last chosen {counted(waited, 'round')} before" if client.last_round else "never chosen before"
        )
        if entry := self.jobs.get(name):
            part = f", for {entry.job.steps} of {client.steps} steps" * (entry.job.steps < client.steps)
            why = self.reasons.get(name, f"{self.policy} wanted it")
            return f"Chosen in round {self.round}{part}: {why} ({facts})."
        why = self.reasons.get(name, f"{self.policy} preferred others")
        if name in self.wanted:
            why = (
                "it was wanted, but the budget or the cap left no room"
                if self.jobs
                else "too few jobs fitted the budget or the cap"
            )
        return f"Skipped in round {self.round}: {why} ({facts})."
