"""The coordinator service: gRPC and HTTP around a queue of runs."""
