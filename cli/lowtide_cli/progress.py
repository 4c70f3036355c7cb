"""Live progress on standard error: bars on a terminal, and a line for each round anywhere."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from lowtide.engine import RoundRecord
from lowtide.engine.waiting import INTERVAL
from lowtide.report import wording
from lowtide.status import Problems, Status
from lowtide.units import counted

if TYPE_CHECKING:
    from lowtide_coordinator.service import Listening

_REFRESH_S = 0.1
_PHASES = {
    "snapshot": "Fetching the first model",
    "probe": "Probing",
    "audit": "Auditing the clients' data",
    "evaluate": "Scoring the model",
}


def _activity(status: Status) -> str:
    if status.waiting_for:
        until = f", until {status.waiting_until}" if status.waiting_until else ""
        return f"Waiting for {status.waiting_for}{until}"
    return _PHASES.get(status.phase, "")


def _bars(status: Status) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_row(
        "Rounds", ProgressBar(status.rounds, status.round, width=30), f"{status.round} of {status.rounds}"
    )
    if status.budget_g:
        bar = ProgressBar(status.budget_g, status.carbon_g, width=30, complete_style="green")
        table.add_row("Carbon", bar, wording.carbon(status, status.budget_g))
    table.add_row("", _activity(status))
    return table


class Progress:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        # Refreshed by hand and with no redirection, because agents are forked while it shows.
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._latest: Status | None = None
        self._drawn_s = 0.0
        self._problems = Problems()

    def __enter__(self) -> Progress:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def status(self, status: Status) -> None:
        changed = self._latest is None or _activity(status) != _activity(self._latest)
        self._latest = status
        if self._console.is_terminal:
            due = changed or time.monotonic() - self._drawn_s > _REFRESH_S
            self._live.update(_bars(status), refresh=due)
            self._drawn_s = time.monotonic() if due else self._drawn_s
        elif changed and _activity(status) and status.waiting_for != INTERVAL:
            self.note(_activity(status))

    def round(self, record: RoundRecord) -> None:
        assert self._latest is not None
        rounds, metric = self._latest.rounds, self._latest.metric or "score"
        scored = f"on {record.score.samples} samples" if record.score else ""
        columns = [
            f"round {record.round:>{len(str(rounds))}}/{rounds}",
            f"{counted(len(record.clients), 'client'):<10}",
            f"{metric} {wording.score_value(metric, record.score):>5} {scored:<15}",
            f"CO2 {wording.carbon(record, self._latest.budget_g):<18}",
            f"saved {wording.saved_bytes(record)}",
        ]
        self.note("  ".join(columns))

    def note(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def problem(self, client: str, text: str) -> None:
        if self._problems.is_news(client, text):
            self._console.print(f"{client}: {text}", style="yellow", soft_wrap=True)

    def listening(self, bound: Listening) -> None:
        self.note(f"Coordinator at {bound.agents}, with its API at {bound.url} and --state {bound.state}")
        self.note("For a link to its web page, run `lowtide page` with that --state.")
