"""Passes an agent's connections through a count of their bytes, and cuts them when the cap is reached.

gRPC does not say what it puts on the wire, so this counts at the socket: framing, pings and retries too.
"""

import socket
import threading
from contextlib import ExitStack, suppress

from lowtide_agent.byte_cap.count import ByteCount

# TCP/IP's own bytes are not seen here, so they are allowed for, generously.
_SEGMENT_BYTES = 1300
_HEADER_BYTES = 150  # of a segment and its acknowledgement
_DIAL_BYTES = 800
_READ_BYTES = 1 << 14
_WINDOW_BYTES = 1 << 16
# What may be on its way when a connection is cut. The kernel doubles the window that it is asked for.
HEADROOM_BYTES = 3 * _WINDOW_BYTES


def on_the_wire(size: int) -> int:
    return size + -(-size // _SEGMENT_BYTES) * _HEADER_BYTES


class Tollgate:
    def __init__(self, target: tuple[str, int], count: ByteCount) -> None:
        self._target, self._count = target, count
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = "{}:{}".format(*self._listener.getsockname())
        self.fault = ""
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def spare_bytes(self) -> int:
        return self._count.left_bytes - HEADROOM_BYTES

    def close(self) -> None:
        _hang_up(self._listener)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=self._listener.accept()[:1], daemon=True).start()

    def _relay(self, near: socket.socket) -> None:
        with suppress(OSError), ExitStack() as stack:
            stack.enter_context(near)
            if self.spare_bytes < _DIAL_BYTES:
                return
            self._count.spend(_DIAL_BYTES)
            far = stack.enter_context(self._dial())
            far.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _WINDOW_BYTES)
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self._pump, args=(far, near), daemon=True)
            back.start()
            self._pump(near, far)
            back.join()

    def _dial(self) -> socket.socket:
        try:
            far = socket.create_connection(self._target)
        except OSError as error:
            self.fault = error.strerror or str(error)
            raise
        self.fault = ""
        return far

    def _pump(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(_READ_BYTES):
                self._count.spend(on_the_wire(len(data)))
                if self.spare_bytes < 0:
                    self._count.spend(self._count.left_bytes)
                    break
                sink.sendall(data)
        _hang_up(source)
        _hang_up(sink)


def _hang_up(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
