"""The entry point: turns signals and errors into exit statuses, from the first import on."""

import os
import re
import signal
import sqlite3
import sys

from lowtide.errors import LowtideError

_SECRETS = re.compile(r"lowtide1-.*|(?<=://).*(?=@)|(?<=password=).*", re.DOTALL)


def _hide_secrets() -> None:
    """Any user of the machine can list a process's arguments."""
    if any(map(_SECRETS.search, sys.argv)):
        from setproctitle import setproctitle

        setproctitle(" ".join(["lowtide", *(_SECRETS.sub("***", argument) for argument in sys.argv[1:])]))


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # Or it logs every connection that closes.
    try:
        _hide_secrets()
        from lowtide_cli.commands import app

        app(prog_name="lowtide")
    except KeyboardInterrupt:
        sys.exit(130)
    except (LowtideError, OSError, sqlite3.OperationalError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
