"""Finds out who makes each gRPC call, and turns strangers away before their message is read."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import grpc

from lowtide_coordinator.roster import Roster

NO_CREDENTIAL = "Its credential is unknown or revoked. Enrol it with a new join string from `lowtide token`."
NO_INVITATION = (
    "Its join string is unknown, expired or cancelled. Get another with `lowtide token`, "
    "or if it came from --secrets, replace join.token."
)


def bearer(metadata: Iterable[tuple[str, str | bytes]] | None) -> str:
    return next((str(value) for key, value in metadata or () if key == "authorization"), "").removeprefix(
        "Bearer "
    )


def _refusing(text: str) -> "grpc.RpcMethodHandler[Any, Any]":
    async def refuse(_: object, context: grpc.aio.ServicerContext[Any, Any]) -> None:
        await context.abort(grpc.StatusCode.UNAUTHENTICATED, text)

    return grpc.stream_stream_rpc_method_handler(refuse)


class Doorkeeper(grpc.aio.ServerInterceptor):
    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: Any
    ) -> Any:
        secret = bearer(details.invocation_metadata)
        if details.method == "/lowtide.Coordinator/Enrol":
            return await continuation(details) if self._roster.terms_of(secret) else _refusing(NO_INVITATION)
        return await continuation(details) if self._roster.name_of(secret) else _refusing(NO_CREDENTIAL)
