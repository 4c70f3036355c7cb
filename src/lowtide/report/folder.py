"""Writes a run's folder. Every file is derived from the store, so a resumed run can write it again."""

from collections.abc import Iterable
from pathlib import Path

from lowtide import files
from lowtide.engine import RoundRecord, State
from lowtide.errors import LowtideError
from lowtide.ledger import Ledger
from lowtide.preparation import Setup
from lowtide.report.ledger_csv import ledger_rows
from lowtide.report.summary import Summary, summarise
from lowtide.report.tally import Tally
from lowtide.store import Store

MODEL, REPORT, SUMMARY = "model.safetensors", "report.html", "summary.json"
BEST, ROUNDS, LEDGER = "best.safetensors", "rounds.jsonl", "ledger.csv"
STATEMENT, STATEMENT_ROWS = "statement.html", "statement.csv"
FILES = MODEL, BEST, REPORT, SUMMARY, ROUNDS, LEDGER, STATEMENT, STATEMENT_ROWS


def _lines(records: Iterable[RoundRecord]) -> bytes:
    return "".join(f"{record.model_dump_json()}\n" for record in records).encode()


def read_rounds(out: Path) -> list[RoundRecord]:
    """Less any line that is still being written."""
    return [*map(RoundRecord.model_validate_json, (out / ROUNDS).read_bytes().split(b"\n")[:-1])]


def read_summary(out: Path) -> Summary:
    return Summary.model_validate_json((out / SUMMARY).read_bytes())


class RunFolder:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._next_job = self._next_round = 1
        self.tally = Tally()  # of the committed jobs
        if not Store.exists(setup.state_folder):
            for name in (*FILES, setup.state_folder.name):
                if (setup.out / name).exists():
                    raise LowtideError(
                        f"{setup.out / name} is already there, with no run to resume. Choose another --out."
                    )

    def restart_logs(self, store: Store) -> None:
        """Call first, to write the logs anew up to the last commit."""
        self._write(LEDGER, ledger_rows([], header=True))
        self._write(ROUNDS, b"")
        self.extend_logs(store, store.state())

    def extend_logs(self, store: Store, state: State) -> None:
        """Add the jobs and rounds that have been committed since the last call."""
        next_job = state.step_first_job or state.next_job
        entries = (entry for entry in store.entries(self._next_job) if entry.job.id < next_job)
        self._append(LEDGER, ledger_rows(self.tally.counting(entries), header=False))
        self._append(ROUNDS, _lines(store.rounds(self._next_round)))
        self._next_job, self._next_round = next_job, state.round + 1

    def write_models(self, store: Store) -> None:
        state, out = store.state(), self._setup.out
        if not (state.task and state.model_digest):
            return
        layout = state.task.layout
        frozen = {tensor.name: tensor.digest for tensor in layout.tensors if tensor.role == "frozen"}
        files.write_tensors(out / MODEL, layout.with_aliases(store.model(state)), frozen)
        if state.best:
            files.write_tensors(out / BEST, layout.with_aliases(store.best_model(state)), frozen)

    def write_results(self, store: Store) -> Summary:
        from lowtide.report import statement
        from lowtide.report.page import render

        tally = Tally()
        ledger = Ledger(None, tally.counting(store.entries()))
        # Jobs still open in a stopped run count for their reservations, as they do in ledger.csv.
        for entry in list(ledger.open.values()):
            ledger.settle(entry)
        summary = summarise(self._setup, store.state(), store.clients(), ledger.totals, tally)
        self.write_models(store)
        self._write(LEDGER, ledger_rows(store.entries(), header=True))
        self._write(SUMMARY, f"{summary.model_dump_json(indent=2)}\n".encode())
        self._write(REPORT, render(self._setup.out.name, summary, list(store.rounds())).encode())
        self._write(STATEMENT, statement.render(self._setup.out.name, store.run_id, summary).encode())
        self._write(STATEMENT_ROWS, statement.rows(summary))
        return summary

    def _write(self, name: str, content: bytes) -> None:
        files.write_whole(self._setup.out / name, content, durable=False)

    def _append(self, name: str, content: bytes) -> None:
        with (self._setup.out / name).open("ab") as file:
            file.write(content)
