"""The selection paper's arms and the EH-FedSAG comparison, each with the defaults beside them."""

from statistics import fmean, variance

from benchmarks.methods import charts
from benchmarks.methods.bench import CIFAR, MILD, SEEDS, Bench, Case, budget, first_reaching, table
from benchmarks.methods.screening import CORRUPT
from lowtide import fleet
from lowtide.carbon import open_source
from lowtide.comparison.results import Comparison
from lowtide.units import format_grams

MILESTONE = 0.4


def _noisy_and_green(bench: Bench, case: Case) -> list[str]:
    """Six noisy clients, in the regions that were greenest in the week before the run."""
    noise = CORRUPT["pixel noise"]
    settings = bench.settings(case, "oort", *noise)
    source = open_source(settings.carbon.source, settings.base)
    grid, members = source.grid(settings.run.start), fleet.members(settings, source.regions())
    greenest = sorted((member.region for member in members), key=lambda r: grid.reading(r).week_mean)
    order = sorted(members, key=lambda member: not member.site.corruption)
    placed = {member.site.index: region for member, region in zip(order, greenest, strict=True)}
    return [*noise, f"fleet.regions={[placed[index] for index in sorted(placed)]}"]


def selection(bench: Bench) -> None:
    cases = [Case(CIFAR, 10, SEEDS[0])]
    fleets = [(case, _noisy_and_green(bench, case)) for case in cases]
    free = ("oort", "oort-wt", "random", "random-wt")
    trials = bench.run({arm: [bench.settings(case, arm, *noisy) for case, noisy in fleets] for arm in free})
    trials |= bench.run(
        {
            f"{arm}, {share:.0%}": [
                bench.settings(case, arm, *noisy, budget(share, baseline))
                for (case, noisy), baseline in zip(fleets, trials["oort"], strict=True)
            ]
            for arm, share in (("oort-ca", 0.4), ("oort-ca-wt", 0.4), ("lowtide", 0.2))
        }
    )
    found, rows = Comparison.of(trials), []
    for arm, line in zip(found.arms, found.table()[1:], strict=True):
        best = max(arm.curve, key=lambda point: point.score)
        summaries = [trial.summary for trial in trials[arm.arm]]
        caught = sum(len(set(s.excluded) & set(s.corrupt or ())) for s in summaries)
        lost = sum(len(s.excluded) for s in summaries) - caught
        rows.append([*line[:3], line[5], f"{best.score:.1%}", format_grams(best.carbon_g), caught, lost])
    table(
        ["Arm", "Accuracy, %", "Difference", "Share", "Best", "Grams to best", "Caught", "Clean lost"], rows
    )


def harvesting(bench: Bench) -> None:
    rows, panels = [], {}
    for chance, seeds in ((0.02, SEEDS[:2]), (0.06, SEEDS[:1])):
        cases = [Case(CIFAR, 0.1, seed) for seed in seeds]
        setting = [
            *("run.rounds=300", "run.clients_per_round=25", "run.deadline=300h", "fleet.clients=100"),
            *("training={learning_rate=0.02, schedule='constant'}", f"fleet.harvest.probability={chance}"),
        ]
        arms = {arm: (arm, *setting, MILD) for arm in ("eh-fedsag", "eh-fedavg", "lowtide")}
        arms["lowtide, auto"] = ("lowtide", *setting)
        trials = bench.run(
            {label: [bench.settings(case, *arm) for case in cases] for label, arm in arms.items()}
        )
        found = panels[f"P_h = {chance}"] = Comparison.of(trials)
        for arm, line in zip(found.arms, found.table()[1:], strict=True):
            late = fmean(variance(100 * point.score for point in trial.last) for trial in trials[arm.arm])
            rounds = first_reaching(arm.curve, MILESTONE, "round")
            rows.append([chance, *line[:3], f"{late:.3f}", f"{rounds:.0f}" if rounds else "never"])
    table(["P_h", "Arm", "Accuracy, %", "Difference", "Late variance", f"Rounds to {MILESTONE:.0%}"], rows)
    charts.against_rounds(panels)
