"""A join string: all that an agent needs to find its coordinator, be sure of it, and enrol."""

import base64
import ssl
import zlib

from google.protobuf.message import DecodeError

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


def authority_pem(invitation: pb.Invitation) -> str:
    return ssl.DER_cert_to_PEM_cert(invitation.authority)
