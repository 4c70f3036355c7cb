"""A selector that trains only on power below a given intensity, starting with whoever has waited longest."""

from dataclasses import dataclass

from lowtide.selection import Candidate, View


@dataclass(frozen=True)
class Thrifty:
    most_gco2_per_kwh: float = 300

    def select(self, view: View) -> list[Candidate]:
        clean = []
        for client in view.shuffled():
            if client.gco2_per_kwh <= self.most_gco2_per_kwh:
                clean.append(client)
            else:
                view.reasons[client.name] = f"its grid was above {self.most_gco2_per_kwh:g} g/kWh"
        return sorted(clean, key=lambda client: client.last_round)
