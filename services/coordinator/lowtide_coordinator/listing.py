"""The page's table of clients: what each is doing and why, a screenful at a time."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Literal

from pydantic import BaseModel

from lowtide.report.summary import ClientSummary
from lowtide.units import format_grams
from lowtide_coordinator.views import AgentView

ROWS = 50

ClientState = Literal[
    "working", "waiting", "online", "offline", "excluded", "refused", "revoked", "took part"
]


class ClientRow(BaseModel):
    name: str
    state: ClientState
    region: str | None
    battery: float | None
    samples: int | None
    rounds: int | None
    carbon: str | None
    why: str


class Listing(BaseModel):
    counts: dict[ClientState, int]  # of those that match the search
    total: int  # of those that match the state too
    offset: int
    limit: int = ROWS
    rows: list[ClientRow]


def _state(agent: AgentView | None, client: ClientSummary | None) -> ClientState:
    if not agent:
        return "excluded" if client and client.excluded else "took part"
    if agent.state == "revoked" or agent.in_run is None or agent.in_run == "waiting":
        return "waiting" if agent.state == "online" and agent.in_run else agent.state
    return agent.in_run


def _row(name: str, agent: AgentView | None, client: ClientSummary | None, choice: str) -> ClientRow:
    state, known = _state(agent, client), agent or client
    assert known is not None
    why = choice
    if known.reason and (state in ("excluded", "refused") or not choice):
        ruling = state if state in ("excluded", "refused") else "kept"
        why = f"{ruling.capitalize()}: {known.reason.rstrip('.')}."
    return ClientRow(
        name=name,
        state=state,
        region=known.region,
        battery=agent.battery if agent else None,
        samples=known.samples,
        rounds=client.rounds if client else None,
        carbon=format_grams(client.carbon_g) if client else None,
        why=why,
    )


def listing(
    agents: Iterable[AgentView],
    clients: Iterable[ClientSummary],
    explain: Callable[[str], str],
    search: str,
    state: ClientState | None,
    offset: int,
) -> Listing:
    by_agent, by_client = {agent.name: agent for agent in agents}, {client.name: client for client in clients}
    states = {
        name: _state(by_agent.get(name), by_client.get(name))
        for name, known in sorted((by_client | by_agent).items())
        if search.casefold() in f"{name}\n{known.region or ''}".casefold()
    }
    names = [name for name in states if state in (None, states[name])]
    offset = min(offset, max(len(names) - 1, 0) // ROWS * ROWS)
    rows = [_row(n, by_agent.get(n), by_client.get(n), explain(n)) for n in names[offset : offset + ROWS]]
    return Listing(counts=Counter(states.values()), total=len(names), offset=offset, rows=rows)
