"""A connection to Redis or Valkey that fails promptly, and never shows its password."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.client import Pipeline
from redis.retry import Retry

from lowtide.carbon.source import SourceUnavailable
from lowtide.errors import LowtideError

TIMEOUT_S = 2.0


class RedisLink:
    """Connects on first use, and again after a failure. Retrying is left to the caller."""

    def __init__(self, url: str) -> None:
        url = re.sub(r"^valkey(?=s?://)", "redis", url.strip())
        try:
            self.name = _public_name(url)
            self._client = redis.Redis.from_url(
                url,
                decode_responses=True,
                socket_connect_timeout=TIMEOUT_S,
                socket_timeout=TIMEOUT_S,
                retry=Retry(NoBackoff(), 0),
            )
            pool = self._client.connection_pool
            pool.connection_class(**pool.connection_kwargs)  # refuses unknown options, without connecting
        except (ValueError, TypeError, redis.RedisError):
            # The URL is not repeated: in a malformed one, any part may be the password.
            raise LowtideError(
                "The Redis URL is malformed. Write redis://[:PASSWORD@]HOST:PORT[/DB], rediss://... for TLS, "
                "or unix:///PATH, and percent-encode any / ? # or @ in the password."
            ) from None

    @contextmanager
    def pipeline(self) -> Iterator[Pipeline]:
        """A transaction, with Redis's failures turned into Lowtide's."""
        try:
            with self._client.pipeline() as pipeline:
                yield pipeline
        except redis.AuthenticationError:
            raise LowtideError(
                f"Redis at {self.name} wants another user or password. Write redis://:PASSWORD@HOST:PORT."
            ) from None
        except redis.WatchError:
            raise SourceUnavailable(
                f"Another feed or a lost connection cut short a write to {self.name}. Run only one feed."
            ) from None
        except (redis.ConnectionError, redis.TimeoutError) as error:
            raise SourceUnavailable(
                f"Cannot reach Redis at {self.name}: {_cause(error)}. Check that it is running."
            ) from None
        except redis.InvalidResponse:
            raise LowtideError(f"The server at {self.name} is not Redis. Check the port.") from None
        except redis.RedisError as error:
            raise LowtideError(
                f"Redis at {self.name} refused a command: {_cause(error)}. "
                "Check its version, its free memory and this user's rights."
            ) from None

    def close(self) -> None:
        self._client.close()


def _public_name(url: str) -> str:
    """The URL without its user, password and options. ValueError if it would be misread."""
    parts = urlsplit(url)
    if parts.fragment or "@" in parts.query:
        raise ValueError("part of a password was cut off")
    database = "".join(f"?db={int(number)}" for number in parse_qs(parts.query).get("db", [])[:1])
    if parts.scheme == "unix" and parts.path and not parts.hostname:
        return f"unix://{parts.path}{database}"
    if parts.scheme == "unix" or not parts.hostname or not re.fullmatch(r"(/\d*)?", parts.path):
        raise ValueError("no place to connect to, or no such database")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}{database}"


def _cause(error: Exception) -> str:
    """Redis's own words, less the address or the command that they begin with."""
    return re.sub(r"^Error -?\d+ connecting to \S+ |^Command # .* caused error: ", "", str(error)).rstrip(".")
