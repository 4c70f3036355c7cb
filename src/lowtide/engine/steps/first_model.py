"""Gets the first model, from a client unless the run names a file."""

from collections.abc import Sequence

from lowtide.carbon import Grid
from lowtide.engine import checks
from lowtide.engine.books import Books, Commit
from lowtide.errors import LowtideError
from lowtide.messages import Client
from lowtide.weights.model import Model


def plan(books: Books, clients: Sequence[Client], grid: Grid) -> None:
    books.reserve(clients, "snapshot", grid, limit=1)
    if not books.step:
        raise LowtideError("The budget does not cover fetching the first model. Raise carbon.budget.")


def commit(books: Books) -> Commit:
    if not (answers := books.answers()):
        return Commit()
    return adopt(books, checks.model_from_client(books.payload(answers[0][0].job.id), books.layout.packing))


def adopt(books: Books, model: Model) -> Commit:
    wanted = books.methods.screen_needs_probe or books.methods.selector_needs_probe
    books.state.phase = "probe" if wanted else "train"
    books.begin(model)
    books.state.first_digest = books.state.model_digest if books.methods.screen_audits else ""
    return Commit(keeper=books.keeper)
