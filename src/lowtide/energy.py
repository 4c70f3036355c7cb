"""Modelled energy: a device profile turns arithmetic and bytes into seconds and joules."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from lowtide.errors import suggest

# A backward pass costs about two forward passes.
TRAINING_PASSES = 3

_Rate = Annotated[float, Field(ge=1e-6, le=1e9)]
IdleWatts = Annotated[float, Field(ge=0, le=1e6)]
Pue = Annotated[float, Field(ge=1, le=10)]


class Profile(BaseModel):
    """A device's draw while it works, its sustained training speed, and its link."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    watts: _Rate
    gflops: _Rate
    mbit_s: _Rate
    idle_watts: IdleWatts = 0.0  # between jobs, if it is kept on only for them
    pue: Pue = 1.0  # what its site draws for each watt of its own

    def duration_s(self, flops: float, transferred_bytes: int) -> float:
        return flops / (self.gflops * 1e9) + 8 * transferred_bytes / (self.mbit_s * 1e6)

    def energy_j(self, flops: float, transferred_bytes: int) -> float:
        return self.pue * self.watts * self.duration_s(flops, transferred_bytes)

    def idle_j(self, time_s: float) -> float:
        return self.pue * self.idle_watts * time_s


# Round figures for each class of device, not measurements.
PROFILES = {
    "server": Profile(watts=150, gflops=200, mbit_s=1000),
    "gpu-server": Profile(watts=450, gflops=10_000, mbit_s=1000),
    "laptop": Profile(watts=30, gflops=60, mbit_s=100),
    "raspberry-pi-4": Profile(watts=6, gflops=4, mbit_s=50),
    "raspberry-pi-5": Profile(watts=10, gflops=12, mbit_s=50),
    "jetson-orin-nano": Profile(watts=15, gflops=300, mbit_s=50),
}


def _from_text(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if "=" in value:
        return {key.strip(): rate for key, _, rate in (part.partition("=") for part in value.split(","))}
    if value.lower() not in PROFILES:
        raise ValueError(f"there is no profile {value!r}. {suggest(value, PROFILES)}")
    return PROFILES[value.lower()]


# A profile as users give it: a name, a table, or "watts=10,gflops=12,mbit_s=50".
NamedProfile = Annotated[Profile, BeforeValidator(_from_text)]
