"""One try at reaching the coordinator, a stage at a time, so that a failure can name its cause."""

import socket
import time
from contextlib import closing

from cryptography import x509

from lowtide import addresses
from lowtide.errors import LowtideError
from lowtide_agent.line import Cut, Impostor, Line, Route

PATIENCE_S = 10.0


def founded_s(route: Route) -> float:
    """When the coordinator's certificate authority began. No right clock is earlier."""
    return x509.load_pem_x509_certificate(route.authority.encode()).not_valid_before_utc.timestamp()


def _connect(route: Route) -> None:
    target = addresses.parse(route.address)
    try:
        socket.create_connection(target, PATIENCE_S).close()
    except socket.gaierror:
        raise LowtideError(
            f"Cannot find the host {target.host}. Check DNS, or give its address with --coordinator."
        ) from None
    except OSError as error:
        raise LowtideError(
            f"Cannot connect to {target} ({(error.strerror or 'no answer').lower()}). Check that the "
            f"coordinator is running, and that firewalls let this device out to port {target.port}."
        ) from None


def clock_error_s(route: Route, *, enrolled: bool) -> float | None:
    """How far this clock is ahead of the coordinator's, which tells only its enrolled agents the time."""
    _connect(route)
    try:
        with closing(Line(route)) as line:
            line.heartbeat()  # The first one includes the handshake.
            sent_s = time.time()
            theirs_s = line.heartbeat()
            return (sent_s + time.time()) / 2 - theirs_s
    except Impostor:
        raise LowtideError(
            f"What answers at {route.address} cannot prove that it is this agent's coordinator. Check this "
            "device's clock and the address, and that no proxy or sign-in page is in the way."
        ) from None
    except Cut as cut:
        raise LowtideError(f"No coordinator answers at {route.address} ({cut}). Check the port.") from None
    except LowtideError:
        if enrolled:
            raise
        return None
