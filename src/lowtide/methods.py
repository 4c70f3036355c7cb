"""Builds the screen, selector and aggregator that a run's settings name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lowtide import aggregation, plugins, screening, selection
from lowtide.errors import LowtideError
from lowtide.settings import PluginSection, Settings


@dataclass(frozen=True, kw_only=True)
class Methods:
    screen: screening.Screen
    selector: selection.Selector
    aggregator: aggregation.Aggregator

    @property
    def screen_needs_probe(self) -> bool:
        return getattr(self.screen, "needs_probe", hasattr(self.screen, "judge"))

    @property
    def screen_audits(self) -> bool:
        return hasattr(self.screen, "review")

    @property
    def needs_probe(self) -> bool:
        return self.screen_needs_probe or getattr(self.selector, "needs_probe", False)

    @property
    def least_steps(self) -> int | None:
        """The steps in the shortest job that the selector asks for. None is a whole job."""
        return 1 if getattr(self.selector, "shortens_jobs", False) else None

    @property
    def keeps_updates(self) -> bool:
        return getattr(self.aggregator, "keeps_updates", False)

    @property
    def needs_whole_updates(self) -> bool:
        return getattr(self.aggregator, "needs_whole_updates", False)


def _build(settings: Settings, key: str, name: str, builtin: Mapping[str, str], *methods: str) -> Any:
    title = key.partition(".")[0]
    section: PluginSection = getattr(settings, title)
    factory = plugins.find(name, key=key, builtin=builtin, base=settings.base)
    built = plugins.call(factory, section.options, section=title, own_keys=type(section).model_fields)
    if not any(callable(getattr(built, method, None)) for method in methods):
        raise LowtideError(
            f"{key}: {name} has no {'() or '.join(methods)}() method. docs/methods.md shows how to write one."
        )
    return built


def load_methods(settings: Settings) -> Methods:
    return Methods(
        screen=_build(
            settings, "screening.method", settings.screening.method, screening.BUILTIN, "judge", "review"
        ),
        selector=_build(settings, "selection.policy", settings.selection.policy, selection.BUILTIN, "select"),
        aggregator=_build(
            settings, "aggregation.method", settings.aggregation.method, aggregation.BUILTIN, "aggregate"
        ),
    )
