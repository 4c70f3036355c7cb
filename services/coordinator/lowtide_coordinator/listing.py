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
    if agent.in_run in ("excluded", "refused") or (agent.in_run and agent.state == "online"):
        return agent.in_run or agent.state
    return agent.state


def _why(agent: AgentView | None, client: ClientSummary | None, choice: str) -> str:
    if agent and (agent.state == "revoked" or agent.in_run == "refused"):
        return f"Refused: {agent.reason}" if agent.reason else ""
    reason = agent.reason if agent and agent.in_run else client.reason if client else ""
    if agent.in_run == "excluded" if agent and agent.in_run else client and client.excluded:
        return f"Excluded: {reason}."
    return choice or (reason and f"Kept: {reason}.")


def _row(name: str, agent: AgentView | None, client: ClientSummary | None, choice: str) -> ClientRow:
    known = agent if agent and (agent.region or not client) else client
    assert known is not None
    return ClientRow(
        name=name,
        state=_state(agent, client),
        region=known.region,
        battery=agent.battery if agent else None,
        samples=known.samples,
        rounds=client.rounds if client else None,
        carbon=format_grams(client.carbon_g) if client else None,
        why=_why(agent, client, choice),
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
