"""Electricity Maps' API, version 3: average intensity by the hour, with the last day's history."""

from lowtide.carbon import Provenance, regions
from lowtide.carbon.series import NOTHING, Series
from lowtide.units import HOUR_S
from lowtide_feed.providers import checked_token, reply_of, secret
from lowtide_feed.web import Denied, Service, Unavailable

URL = "https://api.electricitymaps.com"
TOKEN = "ELECTRICITY_MAPS_TOKEN"
SPACING_S = 0.1


class ElectricityMaps:
    advice = f"Check {TOKEN}, the zone's name, and that your plan covers that zone."

    def __init__(self, url: str | None) -> None:
        self._headers = {"auth-token": checked_token(secret(TOKEN))}
        self.service = Service("Electricity Maps", url or URL, spacing_s=SPACING_S)
        self.provenance, self._answered = Provenance("live", "average", "direct"), False
        self._no_forecast_until_s: dict[str, float] = {}

    def region(self, name: str) -> str:
        return regions.electricity_maps_zone(name)

    async def ask(self, region: str, since_s: float, now_s: float) -> tuple[Series, Series]:
        reply = reply_of(self.service, await self._get("history", region))
        # It is asked for direct figures. If it gives the life cycle's, it must go on doing so.
        if len(reply.series):
            if self._answered and reply.provenance("live") != self.provenance:
                raise Unavailable(f"Electricity Maps gave figures that are not {self.provenance.scope}.")
            self.provenance, self._answered = reply.provenance("live"), True
        return reply.series, await self._forecast(region, now_s)

    async def _forecast(self, region: str, now_s: float) -> Series:
        """Not every plan has one."""
        if now_s < self._no_forecast_until_s.get(region, 0):
            return NOTHING
        try:
            reply = reply_of(self.service, await self._get("forecast", region))
        except Denied:
            self._no_forecast_until_s[region] = now_s + 24 * HOUR_S
        except Unavailable:
            pass
        else:
            return reply.series if reply.scope in (None, self.provenance.scope) else NOTHING
        return NOTHING

    async def _get(self, what: str, zone: str) -> bytes:
        query = {"zone": zone, "emissionFactorType": self.provenance.scope.replace("-", "")}
        return await self.service.get(f"/v3/carbon-intensity/{what}", query, self._headers)
