"""The `lowtide` command with its keepalive sped up, so that an hour of heartbeats takes 12 seconds."""

from lowtide import wire
from lowtide_cli.__main__ import main

SPEED = 300

if __name__ == "__main__":
    wire.SERVER_OPTIONS[:] = [
        (key, value // SPEED if key == "grpc.keepalive_time_ms" else value)
        for key, value in wire.SERVER_OPTIONS
    ]
    main()
