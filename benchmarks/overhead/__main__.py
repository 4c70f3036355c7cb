"""Times rounds with no training, in Lowtide with its defaults and in Flower. Linux only.

Usage: python -m benchmarks.overhead --clients N --params P [--json]
"""

import argparse
import json
from pathlib import Path

from benchmarks.overhead import rig

# The first rounds open connections and files, and fill the server's memory of each client.
WARM_UP_ROUNDS = 2


def _count(text: str) -> int:
    return int(float(text.lower().replace("k", "e3").replace("m", "e6")))


def figures(marks: list[rig.Mark]) -> dict[str, float]:
    """Means for a round after the warm-up, and the peak of the whole run."""
    first, last, rounds = marks[WARM_UP_ROUNDS - 1], marks[-1], len(marks) - WARM_UP_ROUNDS
    return {
        "s_per_round": round((last.time_s - first.time_s) / rounds, 4),
        "server_cpu_s": round((last.server_cpu_s - first.server_cpu_s) / rounds, 4),
        "server_peak_mib": round(last.server_peak_mib, 1),
        "wire_bytes": (last.wire_bytes - first.wire_bytes) // rounds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=_count, default=10, help="all of whom take part in every round")
    parser.add_argument("--params", type=_count, default=10**6, help="such as 100k or 11M")
    parser.add_argument("--rounds", type=_count, help="to time; by default, fewer the larger they are")
    parser.add_argument("--compression", choices=["auto", "fixed", "off"], default="auto", help="Lowtide's")
    parser.add_argument("--only", choices=["lowtide", "flower"], help="run one side alone")
    parser.add_argument(
        "--flower", type=Path, default=rig.ROOT / "runs/flower", help="its virtual environment"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    options = parser.parse_args()
    rounds = options.rounds or min(max(5 * 10**8 // (options.clients * options.params), 5), 40)
    size = rig.Size(options.clients, options.params, WARM_UP_ROUNDS + rounds)
    sides = {
        "lowtide": lambda: rig.lowtide(size, f"compression.method={options.compression}"),
        "flower": lambda: rig.flower(size, options.flower.absolute()),
    }
    found = {name: figures(side()) for name, side in sides.items() if options.only in (None, name)}
    if options.json:
        print(json.dumps(found))
    else:
        for name, values in found.items():
            print(f"{name:<8}", "  ".join(f"{key} {value:,}" for key, value in values.items()))


if __name__ == "__main__":
    main()
