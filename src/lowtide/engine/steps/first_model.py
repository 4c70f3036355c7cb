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


def _agreement(books: Books) -> Counter[str]:
    """How many clients' tasks build each model."""
    return Counter(s.first_digest for s in books.state.standings.values() if s.first_digest)


def check(books: Books, name: str, snapshot: bytes) -> None:
    model = checks.model_from_client(snapshot, books.layout.packing)
    promised = books.state.standings[name].first_digest
    if _agreement(books)[promised] > 1 and model.digest() != promised:
        raise checks.Refused("its first model is not the one that it declared")


def plan(books: Books, clients: Sequence[Client], grid: Grid) -> None:
    agreement, standings, failed = _agreement(books), books.state.standings, books.failures.clients
    digests = dict.fromkeys(standings[client.name].first_digest for client in clients)
    places = {digest: place for place, digest in enumerate(digests)}

    def turn(client: Client) -> tuple[bool, int, int, float]:
        """A cost is the client's own claim, so it only decides among those that must send the same model."""
        digest = standings[client.name].first_digest
        cost_g = books.pricing.cost_g(client, "snapshot", grid) if digest else 0.0
        return client.name in failed, -agreement[digest], places[digest], cost_g

    books.reserve(sorted(clients, key=turn), "snapshot", grid, limit=1)
    if not books.step:
        raise LowtideError("The budget does not cover fetching the first model. Raise carbon.budget.")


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
