"""WattTime's API, version 3: marginal intensity every five minutes. Its forecast begins with the present."""

import json
import time

import httpx
import numpy as np

from lowtide.carbon import Provenance, regions
from lowtide.carbon.series import NOTHING, Series
from lowtide.units import format_time
from lowtide_feed.providers import checked_token, reply_of, secret
from lowtide_feed.web import Denied, Service, Unavailable

URL = "https://api.watttime.org"
USER, PASSWORD = "WATTTIME_USER", "WATTTIME_PASSWORD"
SPACING_S = 0.12  # It allows 3,000 requests in five minutes,
LOGIN_SPACING_S = 5.0  # and 100 logins.
TOKEN_S = 25 * 60.0  # of the 30 minutes that a token lasts
_WORTH_FILLING_S = 15 * 60.0


class WattTime:
    advice = f"Check {USER} and {PASSWORD}, the region's name, and that your plan covers that region."
    provenance = Provenance("live", "marginal", "direct")

    def __init__(self, url: str | None) -> None:
        self._basic = httpx.BasicAuth(secret(USER), secret(PASSWORD))
        self.service = Service("WattTime", url or URL, spacing_s=SPACING_S)
        self._token, self._login_s = "", -np.inf

    def region(self, name: str) -> str:
        return regions.watttime_region(name)

    async def ask(self, region: str, since_s: float, now_s: float) -> tuple[Series, Series]:
        forecast, past = await self._get("forecast", region), NOTHING
        if now_s - since_s > _WORTH_FILLING_S:
            try:
                past = await self._get(
                    "historical", region, start=format_time(since_s), end=format_time(now_s)
                )
            except (Denied, Unavailable):
                past = NOTHING  # Not every plan has it, and the present matters more.
        present = forecast.rows()[forecast.starts_s > past.starts_s.max(initial=-np.inf)]
        return Series.from_rows(np.vstack([past.rows(), present])), forecast

    async def _get(self, what: str, region: str, **span: str) -> Series:
        query = {"region": region, "signal_type": "co2_moer", **span}
        try:
            content = await self.service.get(f"/v3/{what}", query, await self._proof(TOKEN_S))
        except Denied as denied:
            if denied.status != 401 or not self._token:
                raise
            content = await self.service.get(f"/v3/{what}", query, await self._proof(LOGIN_SPACING_S))
        if (reply := reply_of(self.service, content)).provenance("live") != self.provenance:
            raise Unavailable("WattTime gave figures that are not marginal.")
        return reply.series

    async def _proof(self, most_age_s: float) -> dict[str, str]:
        if (age_s := time.monotonic() - self._login_s) > (most_age_s if self._token else LOGIN_SPACING_S):
            self._token, self._login_s = "", time.monotonic()
            content = await self.service.get("/login", {}, {}, self._basic)
            try:
                self._token = checked_token(json.loads(content)["token"])
            except (ValueError, LookupError, TypeError):
                raise Unavailable("WattTime's answer to a login holds no token.") from None
        elif not self._token:
            raise Unavailable(f"Logging in to WattTime failed {age_s:.0f} s ago.")
        return {"authorization": f"Bearer {self._token}"}
