"""A join string: all that an agent needs to find its coordinator, be sure of it, and enrol."""

import base64
import ssl
import zlib
from pathlib import Path

from google.protobuf.message import DecodeError

from lowtide import addresses, secret_files
from lowtide.errors import LowtideError
from lowtide.wire import coordinator_pb2 as pb

PREFIX = "lowtide1-"
_CHECKSUM_BYTES = 4


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES, "little")


def write(invitation: pb.Invitation) -> str:
    content = invitation.SerializeToString()
    return PREFIX + base64.urlsafe_b64encode(content + _checksum(content)).decode().rstrip("=")


def read(text: str) -> pb.Invitation:
    """Line breaks and quotes from copying it do no harm."""
    _, prefix, code = "".join(text.split()).strip("\"'").partition(PREFIX)
    if not prefix:
        raise LowtideError(f"A join string begins with {PREFIX}. Get one with `lowtide token`.")
    try:
        content = base64.urlsafe_b64decode(f"{code}==")
        if content[-_CHECKSUM_BYTES:] != _checksum(content[:-_CHECKSUM_BYTES]):
            raise ValueError("wrong checksum")
        return pb.Invitation.FromString(content[:-_CHECKSUM_BYTES])
    except (ValueError, DecodeError):
        raise LowtideError("The join string is cut short or altered. Copy all of it again.") from None


def from_secrets(folder: Path, address: str) -> pb.Invitation:
    """What a join string would hold, for a coordinator that has the same join.token."""
    authority, token = secret_files.needed(folder, secret_files.AUTHORITY, secret_files.JOIN)
    return pb.Invitation(
        address=address,
        authority=ssl.PEM_cert_to_DER_cert(secret_files.first_certificate(authority)),
        server_name=addresses.parse(address).host,
        secret=secret_files.read_token(token),
    )


def authority_pem(invitation: pb.Invitation) -> str:
    return ssl.DER_cert_to_PEM_cert(invitation.authority)
