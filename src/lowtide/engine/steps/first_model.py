"""Gets the first model, from a client unless the run names a file."""

from collections import Counter
from collections.abc import Sequence

from lowtide.carbon import Grid
from lowtide.engine import checks
from lowtide.engine.books import Books, Commit
from lowtide.engine.state import Phase
from lowtide.errors import LowtideError
from lowtide.messages import Client
from lowtide.weights.model import Model


def check(books: Books, snapshot: bytes) -> None:
    model = checks.model_from_client(snapshot, books.layout.packing)
    if books.state.promised_digest not in ("", model.digest()):
        raise checks.Refused("its first model is not the one that it declared")


def plan(books: Books, clients: Sequence[Client], grid: Grid) -> None:
    """A cost is the client's own claim, so it only decides among those that must send the same model."""
    state = books.state
    builds = {name: standing.first_digest for name, standing in state.standings.items()}
    agreement, asked = Counter(filter(None, builds.values())), Counter(state.asked_for_model)
    first = min(
        clients, key=lambda c: (c.name in books.failures.clients, -agreement[builds[c.name]], asked[c.name])
    )
    state.promised_digest = builds[first.name] if agreement[builds[first.name]] > 1 else ""
    if state.promised_digest:
        builders = [client for client in clients if builds[client.name] == state.promised_digest]
        builders.sort(key=lambda client: (asked[client.name], books.reservation_g(client, "snapshot", grid)))
    else:
        builders = sorted(clients, key=lambda client: asked[client.name])
    books.reserve(builders, "snapshot", grid, limit=1)
    if not books.step:
        raise LowtideError("The budget does not cover fetching the first model. Raise carbon.budget.")
    state.asked_for_model += [entry.job.client for entry in books.step.values()]


def commit(books: Books) -> Commit:
    if not (answers := books.answers()):
        return Commit()
    return adopt(books, checks.model_from_client(books.payload(answers[0][0].job.id), books.layout.packing))


def next_phase(books: Books) -> Phase:
    return "probe" if books.methods.needs_probe else "train"


def adopt(books: Books, model: Model) -> Commit:
    books.state.opening = books.settings.run.score_initial_model
    books.state.phase = "evaluate" if books.state.opening else next_phase(books)
    books.begin(model)
    books.state.first_digest = books.state.model_digest if books.methods.screen_audits else ""
    return Commit(keeper=books.keeper)
