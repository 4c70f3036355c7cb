"""The gRPC protocol of `protos/`: its generated code, its channel settings, and conversion of messages."""

from typing import TypeVar

from google.protobuf.message import Message as Proto
from pydantic import BaseModel

PROTOCOL_VERSION = 1
ANY_RUN = "any"
# Up to this size a download comes with its job, and a payload with its report.
SMALL_BYTES = 1 << 17
SMALLEST_CHUNK_BYTES = 1 << 14
HEARTBEAT_S = 30.0

SERVER_OPTIONS = [
    # The coordinator pings an agent only once its heartbeats have stopped.
    ("grpc.keepalive_time_ms", int(1500 * HEARTBEAT_S)),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_concurrent_streams", 16),
    # Or each idle connection keeps a buffer as large as its last upload.
    ("grpc.experimental.tcp_max_read_buffer_size", 1 << 14),
    ("grpc.server_handshake_timeout_ms", 60_000),
    ("grpc.so_reuseport", 0),  # Or a second server would share the port in silence.
]
CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),  # `http_proxy` would divert even loopback.
    ("grpc.use_local_subchannel_pool", 1),  # Or a new channel could take over a dead connection.
    ("grpc.enable_retries", 0),
    ("SingleThreadedUnaryStream", 1),  # Saves a thread, and its polling, for each stream.
]

_Proto = TypeVar("_Proto", bound=Proto)
_Model = TypeVar("_Model", bound=BaseModel)


def bearing(secret: str) -> tuple[tuple[str, str]]:
    """A call's metadata."""
    return (("authorization", f"Bearer {secret}"),)


def chunk_bytes(size: int) -> int:
    """A cut wastes the chunk that it falls in, so a transfer has many."""
    return min(max(size // 32, SMALLEST_CHUNK_BYTES), 1 << 18)


def to_proto(message: BaseModel, kind: type[_Proto]) -> _Proto:
    return kind(**message.model_dump())


def from_proto(proto: Proto, kind: type[_Model]) -> _Model:
    """Raises pydantic's ValidationError for values outside the message's limits."""
    return kind.model_validate(proto, from_attributes=True)
