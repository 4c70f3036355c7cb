"""A folder of secrets that a service is given, with a file for each, as in a Kubernetes Secret."""

import re
import secrets
import ssl
from pathlib import Path

from lowtide import files
from lowtide.errors import LowtideError

CHAIN, KEY, AUTHORITY = "tls.crt", "tls.key", "ca.crt"
ADMIN, METRICS, JOIN = "admin.token", "metrics.token", "join.token"
_SHORTEST_TOKEN = 32


def needed(folder: Path, *names: str) -> list[Path]:
    for name in names:
        if not (folder / name).is_file():
            raise LowtideError(f"--secrets needs {', '.join(names)}, and there is no {folder / name}.")
    return [folder / name for name in names]


def first_certificate(path: Path) -> str:
    pattern = f"{ssl.PEM_HEADER}.+?{ssl.PEM_FOOTER}"
    if match := re.search(pattern, path.read_text(errors="replace"), re.DOTALL):
        return f"{match[0]}\n"
    raise LowtideError(f"{path} holds no certificate in PEM form. Replace it with one.")


def read_token(path: Path) -> str:
    token = path.read_text(errors="replace").strip()
    if len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
        raise LowtideError(
            f"{path} must hold one line of {_SHORTEST_TOKEN} ASCII characters or more. Replace it."
        )
    return token


def own_token(path: Path) -> str:
    """Made at the first start, or at the next after its file is deleted."""
    if not path.exists():
        files.write_secret(path, f"{secrets.token_urlsafe(32)}\n")
    return read_token(path)
