"""The spelling of column names."""

import re
from collections.abc import Collection, Iterable
from unicodedata import normalize

COORDINATE_TARGETS = {"lat": "lat", "latitude": "lat", "lon": "lon", "longitude": "lon", "lng": "lon", "long": "lon"}
SUBJECT_ID_HEADERS = ("subject", "subject_id", "worksite", "worksite_id", "site", "site_id", "siteid", "worksiteid")


def normalize_header(name: str) -> str:
    """Convert `name` to snake case: "Live victims" becomes "live_victims"."""
    return re.sub(r"[\s_-]+", "_", normalize("NFC", name).strip().casefold())


def count_known_headers(cells: Iterable[str], known_headers: Collection[str]) -> int:
    return len({normalize_header(cell) for cell in cells}.intersection(known_headers))
