"""Who is part of a run: whom it admits, whom the operator has ruled on, and who has been dismissed."""

from collections.abc import Collection
from statistics import median_low

from lowtide.engine.books import Books
from lowtide.engine.checks import Refused
from lowtide.engine.guards import LEAST_JURY
from lowtide.engine.pricing import DEAREST_STEP
from lowtide.engine.state import GONE_ROUNDS, Standing
from lowtide.ledger import Entry
from lowtide.messages import Hello
from lowtide.screening import abstention

_OPERATOR = "the operator decided"
_INCREDIBLE = f"by what it declares, one step would take over {DEAREST_STEP:,} times a usual job's energy"

_MEND = "Give it the task that the run began with, or start a new run."


def admit(books: Books, hello: Hello) -> None:
    """Take a client in. The first one fixes the task for the rest."""
    state, name = books.state, hello.client.name
    task = state.task or hello.task
    if difference := task.layout.difference(hello.task.layout):
        raise Refused(f"The model of {name} is not this run's: {difference}. {_MEND}")
    if (hello.task.metric, hello.task.higher_is_better) != (task.metric, task.higher_is_better):
        raise Refused(f"The metric of {name} is not this run's, which is {task.metric!r}. {_MEND}")
    if hello.task.labels_digest != task.labels_digest:
        raise Refused(f"The class names of {name} are not this run's, or not in its order. {_MEND}")
    if hello.client.opaque and books.methods.needs_probe:
        raise Refused(
            f"{name} is a Flower client, which cannot be probed. Choose another screening.method than "
            "gradient-norm, and another selection.policy than oort-budget."
        )
    state.task = task
    if state.phase != "join" and (known := books.clients.get(name, hello.client)) != hello.client:
        books.pricing.forget(name)
        state.standings[name].costs = {}  # They were measured against what it declared before.
        # A metered device declares its speed afresh each time that it starts.
        if (known.samples, known.heldout_samples) != (hello.client.samples, hello.client.heldout_samples):
            state.standings[name].audited_round = state.standings[name].score = None
            state.opening_scores.pop(name, None)
    books.clients[name] = hello.client
    standing = state.standings.setdefault(name, Standing())
    standing.held_digest, standing.first_digest = hello.held_digest, hello.first_digest
    books.failures.rejoined(name)
    overrule(books, name)
    if hello.client.opaque:
        books.rule({name: abstention("a Flower client cannot be audited")})


def keep_only(books: Books, names: Collection[str]) -> None:
    """Before the start, a client that has left has no say in what the task is."""
    if books.state.phase == "join":
        for name in books.clients.keys() - names:
            del books.clients[name], books.state.standings[name]
        books.state.task = books.state.task if books.clients else None


def take_measure(books: Books) -> None:
    """Fix what a usual job is, from the first clients."""
    energies_j = [books.job_j(name) for name in books.clients]
    books.state.usual_job_j = median_low(energies_j) if len(energies_j) >= LEAST_JURY else None
    del books.pricing
    for name in books.clients:
        overrule(books, name)


def overrule(books: Books, name: str) -> None:
    """Apply what the screen has no say in: the operator's word, and a declaration beyond belief."""
    state, screening = books.state, books.settings.screening
    standing = state.standings[name]
    listed = True if name in screening.keep else False if name in screening.exclude else None
    keep, reason = state.kept.get(name, listed), _OPERATOR
    if keep is None and state.usual_job_j and not books.pricing.is_credible(books.clients[name]):
        keep, reason = False, _INCREDIBLE
    if keep is not None or standing.overruled:
        standing.excluded, standing.overruled = keep is False, keep is not None
        standing.reason, standing.audited_round = "" if keep is None else reason, None


def dismiss(books: Books, name: str, why: str) -> list[Entry]:
    """Forget a client's last update, and leave out any that it has given to the open step."""
    books.state.standings[name].away_rounds = GONE_ROUNDS
    return [books.set_aside(entry, "unused", why) for entry, _ in books.answers() if entry.job.client == name]
