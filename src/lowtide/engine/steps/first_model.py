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


def _peers(books: Books) -> dict[str, int]:
    """For each client, how many others declare the same first model."""
    builds = {name: standing.first_digest for name, standing in books.state.standings.items()}
    agreement = Counter(builds.values())
    return {name: agreement[digest] - 1 if digest else 0 for name, digest in builds.items()}


def senders(books: Books, clients: Sequence[Client], grid: Grid) -> list[Client]:
    """In the order to ask them. A cost is the client's own claim, so it never decides which model is sent."""
    peers, asked, standings = _peers(books), Counter(books.state.asked_for_model), books.state.standings
    first = min(clients, key=lambda c: (c.name in books.failures.clients, -peers[c.name], asked[c.name]))
    if not peers[first.name]:
        return sorted(clients, key=lambda c: asked[c.name])
    builders = (c for c in clients if standings[c.name].first_digest == standings[first.name].first_digest)
    return sorted(builders, key=lambda c: (asked[c.name], books.reservation_g(c, "snapshot", grid)))


def plan(books: Books, clients: Sequence[Client], grid: Grid) -> None:
    """`clients` are among the `senders`, in their order."""
    books.reserve(clients, "snapshot", grid, limit=1)
    if not books.step:
        raise LowtideError("The budget does not cover fetching the first model. Raise carbon.budget.")
    (sender,) = (entry.job.client for entry in books.step.values())
    books.state.promised_digest = books.state.standings[sender].first_digest if _peers(books)[sender] else ""
    books.state.asked_for_model.append(sender)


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
