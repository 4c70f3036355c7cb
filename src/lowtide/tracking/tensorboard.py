"""Event files in the run's folder. They are written anew each time that the run is opened."""

from pathlib import Path

from tensorboardX import SummaryWriter

from lowtide.settings import Settings


class Sink:
    def __init__(self, settings: Settings, out: Path, run_id: str) -> None:
        for old in out.glob(f"tensorboard/*.{run_id}"):
            old.unlink()
        self._writer = SummaryWriter(str(out / "tensorboard"), flush_secs=5, filename_suffix=f".{run_id}")

    def add(self, round_: int, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            self._writer.add_scalar(name, value, round_)

    def close(self) -> None:
        self._writer.close()
