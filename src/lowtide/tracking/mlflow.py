"""A run in an MLflow experiment. A resumed run goes on in the same one."""

import os
import re
import time
from pathlib import Path

from lowtide.settings import Settings


class Sink:
    def __init__(self, settings: Settings, out: Path, run_id: str) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")  # That is for --json.
        from mlflow import MlflowClient

        client = self._client = MlflowClient(settings.tracking.mlflow)
        known = client.get_experiment_by_name(name := settings.tracking.experiment)
        experiment = known.experiment_id if known else client.create_experiment(name)
        earlier = client.search_runs([experiment], f"tags.lowtide_run = '{run_id}'")
        run = (
            earlier[0]
            if earlier
            else client.create_run(experiment, tags={"lowtide_run": run_id}, run_name=out.name)
        )
        self._id, self._finished = run.info.run_id, False
        self._logged = run.data.metrics.get("round", 0)
        if not earlier:
            for section, table in settings.record().items():
                client.log_param(self._id, section, table)

    def add(self, round_: int, figures: dict[str, float]) -> None:
        from mlflow.entities import Metric

        self._finished = any(name.startswith("final/") for name in figures)
        if round_ > self._logged or self._finished:
            now_ms, figures = int(1000 * time.time()), figures | {"round": round_}
            named = ((re.sub(r"[^\w/ -]", "_", name), value) for name, value in figures.items())
            self._client.log_batch(self._id, [Metric(name, value, now_ms, round_) for name, value in named])
            self._logged = round_

    def close(self) -> None:
        self._client.set_terminated(self._id, "FINISHED" if self._finished else "KILLED")
