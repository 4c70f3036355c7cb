"""Asking an outside service: at a polite pace, with a few tries, and with errors that show no secret."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

import httpx

from lowtide.addresses import Address
from lowtide.errors import LowtideError

TRIES = 3
FIRST_PAUSE_S = 1.0
TIMEOUT_S = 20.0
THROTTLED_S = 60.0  # if the service does not say how long
_LONGEST_THROTTLE_S = 3600.0
_MOST_REPLY_BYTES = 16 << 20

_Result = TypeVar("_Result")


class Unavailable(LowtideError):
    """The service may answer later."""


class Denied(LowtideError):
    """Asking again would get the same answer."""

    def __init__(self, text: str, status: int) -> None:
        super().__init__(text)
        self.status = status


def _is_loopback(url: httpx.URL) -> bool:
    return url.host == "localhost" or Address(url.host, 0).is_loopback


def _checked(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if not (url.host and (url.scheme == "https" or (url.scheme == "http" and _is_loopback(url)))):
        raise LowtideError("--url must begin with https://, or with http:// on loopback.")
    return url


async def _whole(response: httpx.Response) -> bytes:
    """The client's timeout is for each read, so alone it would never end an answer that dribbles in."""
    content, until_s = bytearray(), time.monotonic() + TIMEOUT_S
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > _MOST_REPLY_BYTES:
            raise httpx.DecodingError("its answer is far too long")
        if time.monotonic() > until_s:
            raise httpx.ReadTimeout("")
    return bytes(content)


class Service:
    def __init__(
        self, name: str, url: str, *, spacing_s: float = 0.0, follows_redirects: bool = False
    ) -> None:
        self.name, self._spacing_s = name, spacing_s
        self._next_s = self._throttled_until_s = 0.0
        self._client = httpx.AsyncClient(
            base_url=(base := _checked(url)),
            timeout=TIMEOUT_S,
            follow_redirects=follows_redirects,  # A token in a header would go along.
            trust_env=not _is_loopback(base),
        )

    async def close(self) -> None:
        await self._client.aclose()

    async def get(
        self, path: str, query: Mapping[str, str], headers: Mapping[str, str], auth: httpx.Auth | None = None
    ) -> bytes:
        return await self.ask(path, _whole, query, headers, auth)

    async def ask(
        self,
        path: str,
        read: Callable[[httpx.Response], Awaitable[_Result]],
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        auth: httpx.Auth | None = None,
    ) -> _Result:
        for attempt in range(TRIES):
            await self._turn(FIRST_PAUSE_S * (2**attempt - 1) * random.uniform(0.5, 1))
            try:
                async with self._client.stream(
                    "GET", path, params=query, headers=headers, auth=auth
                ) as response:
                    if response.status_code == httpx.codes.OK:
                        return await read(response)
                    cause = self._refusal(response)
            except httpx.TimeoutException:
                cause = f"no answer in {TIMEOUT_S:g} s"
            except httpx.HTTPError as error:
                cause = str(error).rstrip(".") or type(error).__name__
        raise Unavailable(f"Cannot get an answer from {self.name}: {cause}.")

    async def _turn(self, pause_s: float) -> None:
        if (left_s := self._throttled_until_s - time.monotonic()) > TIMEOUT_S:
            raise Unavailable(f"{self.name} has had too many requests, and is left alone for a while.")
        await asyncio.sleep(max(pause_s, left_s, self._next_s - time.monotonic()))
        self._next_s = time.monotonic() + self._spacing_s

    def _refusal(self, response: httpx.Response) -> str:
        status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
        if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            asked = response.headers.get("retry-after", "")
            wait_s = min(float(asked), _LONGEST_THROTTLE_S) if asked.isdecimal() else THROTTLED_S
            self._throttled_until_s = time.monotonic() + wait_s
        elif not response.is_server_error and response.status_code != httpx.codes.REQUEST_TIMEOUT:
            raise Denied(f"{self.name} answered {status}.", response.status_code)
        return status
