"""A run's folder, read back into Python."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from lowtide.errors import LowtideError, suggest
from lowtide.report import folder, wording
from lowtide.report.charts import charts
from lowtide.restoring import restoring
from lowtide.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor

_CHARTS = "score", "score-by-carbon", "schedule", "carbon", "bytes", "screening"


class Results:
    def __init__(self, out: str | os.PathLike[str], settings: Settings | None = None) -> None:
        self.out, self._settings = Path(out).absolute(), settings
        if not (self.out / folder.SUMMARY).exists():
            raise LowtideError(f"{out} holds no results. Name the folder of a run that has ended.")
        self.summary, self.rounds = folder.read_summary(self.out), folder.read_rounds(self.out)

    @property
    def score(self) -> float | None:
        """The task's metric for the final model, over all clients' held-out data."""
        return self.summary.score.metrics[self.summary.metric] if self.summary.score else None

    def state_dict(self, *, best: bool = False) -> dict[str, Tensor]:
        """With the task's frozen tensors too, if these results came from `simulate`."""
        from lowtide.worker.exports import state_dict

        with restoring():
            return state_dict(self.out / (folder.BEST if best else folder.MODEL), self._settings)

    def to_frame(self, of: Literal["rounds", "clients", "jobs"] = "rounds") -> Any:
        """A pandas data frame, with a row for each round, client or job."""
        if not find_spec("pandas"):
            raise LowtideError("Data frames need pandas. Install it: pip install pandas")
        import pandas as pd

        if of == "jobs":
            names = {"client": str, "region": str}
            return pd.read_csv(
                self.out / folder.LEDGER, index_col="job", parse_dates=["time"], converters=names
            )
        if of == "clients":
            return pd.DataFrame(client.model_dump() for client in self.summary.clients).set_index("name")
        if of != "rounds":
            raise LowtideError(f"There is no table {of!r}. {suggest(of, ['rounds', 'clients', 'jobs'])}")
        rows = (
            (r.score.metrics if r.score else {}) | r.model_dump(exclude={"accuracy", "score"})
            for r in self.rounds
        )
        return pd.DataFrame(rows).set_index("round").assign(time=lambda frame: pd.to_datetime(frame["time"]))

    def plot(self, name: str = "score") -> Any:
        """One of the report's charts, as a Plotly figure."""
        from plotly.graph_objects import Figure

        if name not in _CHARTS:
            raise LowtideError(f"There is no chart {name!r}. {suggest(name, _CHARTS)}")
        chart = charts(self.summary, self.rounds)[_CHARTS.index(name)]
        titled = {"title": {"text": chart.title}, "margin": {"t": 80}, "template": "plotly_white"}
        return Figure(chart.data, chart.layout | titled)

    def __repr__(self) -> str:
        return "\n".join(
            f"{title:<12} {figure:<20} {origin}" for title, figure, origin in wording.headlines(self.summary)
        )
