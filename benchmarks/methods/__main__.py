"""Runs the suites, prints their tables as Markdown and draws their charts into docs/. It resumes.

Usage: python -m benchmarks.methods [SUITE ...]
"""

import argparse

from benchmarks.methods import aggregation, carbon, compression, faults, papers, screening
from benchmarks.methods.bench import add_options

SUITES = {
    suite.__name__: suite
    for suite in (
        *(carbon.headline, carbon.rivals, carbon.parts, carbon.curve),
        *(aggregation.aggregators, aggregation.short, screening.screens, papers.selection, papers.harvesting),
        *(compression.compression, compression.grid, compression.estimates, faults.faults),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all if none is named")
    bench, options = add_options(parser)
    for name in set(options.suites) - SUITES.keys():
        parser.error(f"there is no suite {name}")
    for name in options.suites or SUITES:
        print(f"## {name}\n", flush=True)
        SUITES[name](bench)


if __name__ == "__main__":
    main()
