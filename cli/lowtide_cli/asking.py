"""A client of the coordinator's REST API. It is used often, so it imports nothing slow."""

import json
import shutil
import socket
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any, BinaryIO

from lowtide import addresses, locks
from lowtide.errors import LowtideError

CONNECTING_S = 10.0
ANSWERING_S = 600.0  # Stopping a run or exporting a large model waits for the round to commit.


class Unreachable(LowtideError):
    """It may only be restarting."""


class Coordinator:
    def __init__(self, state: Path, credential: Path | None = None) -> None:
        """A `credential` is a copy of its admin.json, on another machine."""
        self._path, self._local = (credential or state / "admin.json").expanduser(), credential is None

    def ask(self, method: str, route: str, body: object = None) -> Any:
        with self.response(method, route, body) as response:
            return json.loads(response.read() or "null")

    def download(self, route: str, target: BinaryIO) -> None:
        with self.response("GET", route) as response:
            shutil.copyfileobj(response, target)
            if response.length:
                raise LowtideError("The download was cut short. Try again.")

    @property
    def url(self) -> str:
        address, _, tls = self._credential()
        return f"{'https' if tls else 'http'}://{address}"

    @contextmanager
    def response(self, method: str, route: str, body: object = None) -> Iterator[HTTPResponse]:
        address, token, tls = self._credential()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        try:
            with closing(HTTPConnection(*address)) as connection:
                connection.sock = socket.create_connection(address, CONNECTING_S)
                if tls:
                    trust = ssl.create_default_context(cadata=tls["authority"])
                    connection.sock = trust.wrap_socket(connection.sock, server_hostname=tls["server_name"])
                connection.sock.settimeout(ANSWERING_S)
                connection.request(
                    method, f"/api/v1{route}", None if body is None else json.dumps(body), headers
                )
                if (response := connection.getresponse()).status >= 400:
                    raise LowtideError(json.load(response)["detail"])
                yield response
        except ssl.SSLCertVerificationError:
            raise LowtideError(
                f"What answers at {address} is not the coordinator of {self._path}. "
                "Copy its admin.json again."
            ) from None
        except (ConnectionError, TimeoutError, socket.gaierror, ssl.SSLError, HTTPException) as error:
            raise Unreachable(
                f"No coordinator answers at {address} ({error}). "
                "Check that it is running, and reachable from here."
            ) from None
        except (ValueError, KeyError):
            raise LowtideError(
                f"What answers at {address} is not a coordinator's REST API. Check what else has that port."
            ) from None

    def _credential(self) -> tuple[addresses.Address, str, dict[str, str] | None]:
        # While the coordinator is down, another user's program could have its port and take the token.
        if self._local and not (self._path.exists() and locks.is_held(self._path)):
            raise Unreachable(
                f"No coordinator is running on {self._path.parent}. Start `lowtide coordinator`, "
                "or name the right one with --state or --credential."
            )
        try:
            found = json.loads(self._path.read_bytes())
            address = addresses.parse(found["local_address" if self._local else "address"])
            token, tls = found["token"], found["tls"]
        except (ValueError, KeyError, TypeError):
            raise LowtideError(
                f"{self._path} is not a coordinator's admin.json. Copy that from its --state folder."
            ) from None
        if not (tls or address.is_loopback):
            raise LowtideError(
                f"{self._path} is for plain HTTP, which is not safe beyond loopback. "
                "Start the coordinator with --http 0.0.0.0:PORT, and copy the file again."
            )
        return address, token, tls
