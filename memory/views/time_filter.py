"""The time that a page is rewound to. Its queries, links, notices and forms all read it from one `TimeFilter`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from memory.services.temporal_queries import BitemporalQuery

REWINDABLE_URL_NAMES = frozenset(
    {
        *("board", "paper-board", "board-csv", "board-geojson", "map", "map-places", "graph", "checks", "search"),
        *("subject", "fact", "fact-panel", "source", "source-panel"),
    }
)
"""The pages that accept the parameters of `BitemporalQuery`. A link to one of them keeps those parameters."""


@dataclass(frozen=True)
class TimeFilter:
    """The past times that a request selects, parsed in `query` and as sent in `parameters`.

    A time that is not in the past selects the present, so its parameter is in `ignored_names` instead. `future_time` is
    the latest such time, if it is after the current time.
    """

    query: BitemporalQuery = field(default_factory=BitemporalQuery)
    parameters: dict[str, str] = field(default_factory=dict)
    ignored_names: frozenset[str] = frozenset()
    future_time: int | None = None

    @property
    def is_active(self) -> bool:
        return bool(self.parameters)

    def get_link_parameters(self, url_name: str) -> dict[str, str]:
        return self.parameters if url_name in REWINDABLE_URL_NAMES else {}


def build_time_filter(query: BitemporalQuery, raw_parameters: Mapping[str, str], now: int) -> TimeFilter:
    """Return the filter for `query`, which was parsed from `raw_parameters`, at the tenant's time `now`."""
    times = {"known_at": query.known_at, "valid_at": query.valid_at}
    ignored_times = {name: time for name, time in times.items() if time is not None and time >= now}
    return TimeFilter(
        query.model_copy(update=dict.fromkeys(ignored_times)),
        {name: raw_parameters[name] for name in sorted(query.model_fields_set - ignored_times.keys())},
        frozenset(ignored_times),
        max((time for time in ignored_times.values() if time > now), default=None),
    )
