"""Network addresses, as people write them."""

import ipaddress
import os
import re
import socket
from typing import NamedTuple

from lowtide.errors import LowtideError


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            return ipaddress.ip_address(self.host)
        except ValueError:
            return None

    @property
    def is_loopback(self) -> bool:
        return self.ip is not None and self.ip.is_loopback

    @property
    def is_wildcard(self) -> bool:
        return self.ip is not None and self.ip.is_unspecified


def parse(text: str) -> Address:
    """From "HOST:PORT", "[IPv6]:PORT" or, for loopback, "PORT"."""
    match = re.fullmatch(r"(?:(?:\[([0-9a-f:.]+)\]|([\w.-]{0,253})):)?(\d{1,5})", text.lower(), re.ASCII)
    if not match or int(match[3]) > 65535:
        raise LowtideError(f"{text!r:.80} is not an address such as 127.0.0.1:7300.")
    host = match[1] or match[2] or "localhost"
    return Address("127.0.0.1" if host == "localhost" else host, int(match[3]))


def parse_host(text: str) -> str:
    try:
        return parse(f"[{text.strip('[]')}]:0" if text.count(":") > 1 else f"{text}:0").host
    except LowtideError:
        raise LowtideError(f"{text!r:.80} is not a host's name or IP address, with no port.") from None


def listen(address: Address) -> socket.socket:
    """Port 0 takes any free port."""
    try:
        return socket.create_server(
            address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise LowtideError(f"Cannot listen on {address}: {cause.lower()}. Choose another address.") from None
