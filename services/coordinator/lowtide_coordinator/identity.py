"""The certificate by which agents and operators know a coordinator: its own making, or the operator's."""

import ssl
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lowtide import files, secret_files
from lowtide.errors import LowtideError

# Its own certificate is checked against this name, so it may be reached at any address.
OWN_NAME = "lowtide"


@dataclass(frozen=True, kw_only=True)
class Identity:
    chain: Path
    key: Path
    authority: str  # one certificate, as PEM
    server_name: str


def _made(*hosts: str, authority: str = "") -> str:
    """In a process of its own, or the library would take 11 MiB of the coordinator's for good."""
    command = [sys.executable, str(Path(__file__).with_name("certificates.py")), *hosts]
    return subprocess.run(command, input=authority, stdout=subprocess.PIPE, text=True, check=True).stdout


def own(folder: Path, hosts: Iterable[str]) -> Identity:
    """The authority is made once. The server's certificate is made again when `hosts` change."""
    authority, server = folder / "authority.pem", folder / "server.pem"
    if not authority.exists():
        server.unlink(missing_ok=True)
        files.write_secret(authority, _made())
    public, names = (
        secret_files.first_certificate(authority),
        sorted({OWN_NAME, "localhost", "127.0.0.1", *hosts}),
    )
    title = f"For {', '.join(names)}\n"
    if not (server.exists() and server.read_text().startswith(title)):
        files.write_secret(server, title + _made(*names, authority=authority.read_text()))
        files.write_whole(folder / "ca.crt", public.encode(), durable=True)
    return Identity(chain=server, key=server, authority=public, server_name=OWN_NAME)


def _rehearse(identity: Identity) -> None:
    """A handshake in memory, since an agent could only say that it failed."""
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(identity.chain, identity.key, password="")
    dialling = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    dialling.load_verify_locations(cadata=identity.authority)
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = dialling.wrap_bio(down, up, server_hostname=identity.server_name)
    for end in (client, serving.wrap_bio(up, down, server_side=True)) * 3:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()


def supplied(folder: Path, host: str) -> Identity:
    """A certificate that has the name `lowtide` is good at any address, like the coordinator's own."""
    chain, key, authority = secret_files.needed(
        folder, secret_files.CHAIN, secret_files.KEY, secret_files.AUTHORITY
    )
    identity = Identity(
        chain=chain, key=key, authority=secret_files.first_certificate(authority), server_name=host
    )
    with suppress(ssl.SSLError, TypeError):
        _rehearse(anywhere := replace(identity, server_name=OWN_NAME))
        return anywhere
    try:
        _rehearse(identity)
    except ssl.SSLCertVerificationError as error:
        raise LowtideError(
            f"Agents would not accept {chain} from {host}: {error.verify_message.rstrip('.')}. "
            "Check --advertise, and that ca.crt begins with the root that signed it."
        ) from None
    except (ssl.SSLError, TypeError):
        raise LowtideError(
            f"{key} is not the key of {chain} in PEM form, with no password. Replace it."
        ) from None
    return identity
