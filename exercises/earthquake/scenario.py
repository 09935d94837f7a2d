"""Generate the earthquake's collapsed buildings and teams from a fixed seed."""

from math import dist
from random import Random
from statistics import fmean
from typing import Any

from exercises.earthquake import district
from exercises.story import Setup, StoryOptions
from memory.domain.errors import InvalidInputError
from memory.imports.readers.document import Feature

SEED = 1240
SECTORS = "ABCD"
MIN_TEAMS, MAX_TEAMS = 8, 40

# No country code begins with X, so these team codes are fictional.
SILENT_TEAM, RELIEF_TEAM = "XSA11", "XCF10"

_COLLAPSE_TYPES = ("inclined", "overturn", "pancake", "debris heap", "overhang")
_HAZARDS = ("gas", "asbestos", "live cables", "flooded basement", "unstable wall")


def build_setup(options: StoryOptions) -> Setup:
    team_count = MIN_TEAMS if options.team_count is None else options.team_count
    if not MIN_TEAMS <= team_count <= MAX_TEAMS:
        raise InvalidInputError({"--teams": f"must be from {MIN_TEAMS} to {MAX_TEAMS}"})
    features = district.load_features(options.map_path)
    other_teams = [f"X{'NEWO'[index % 4]}{'ABCDEFGHJK'[index // 4]}{12 + index}" for index in range(team_count - 2)]
    return {
        "swarm": options.swarm,
        "teams": [SILENT_TEAM, RELIEF_TEAM, *other_teams],
        "sites": _generate_worksites(features, sites_per_sector=max(6, team_count // 2)),
    }


def _generate_worksites(features: list[Feature], sites_per_sector: int) -> dict[str, dict[str, Any]]:
    buildings = [feature for feature in features if "building" in feature["properties"]]
    streets = [feature for feature in features if "highway" in feature["properties"]]
    site_count = sites_per_sector * len(SECTORS)
    if len(buildings) < site_count:
        raise InvalidInputError(
            {"--map": f"the exercise needs {site_count} buildings, and this extract has {len(buildings)}"}
        )
    rng = Random(SEED)
    collapsed_buildings = sorted(rng.sample(buildings, site_count), key=lambda building: -_compute_centre(building)[1])
    north, south = (
        sorted(half, key=_compute_centre)
        for half in (collapsed_buildings[: site_count // 2], collapsed_buildings[site_count // 2 :])
    )
    sites = {}
    for index, building in enumerate([*north, *south]):
        sector = SECTORS[index // sites_per_sector]
        sites[f"{sector}-{index % sites_per_sector + 1}"] = {"sector": sector} | _generate_survey(
            building, streets, rng
        )
    return sites


def _generate_survey(building: Feature, streets: list[Feature], rng: Random) -> dict[str, Any]:
    """Generate the claims of a street-level survey of `building`. Unknown values are omitted."""
    tags, (lon, lat) = building["properties"], _compute_centre(building)
    levels = tags.get("building:levels", "")
    survey = {
        "address": _format_address(building, streets),
        "lat": round(lat, 5),
        "lon": round(lon, 5),
        "use": None if tags["building"] == "yes" else tags["building"],
        "floors": int(levels) if levels.isdecimal() else None,
        "collapse": rng.choice(_COLLAPSE_TYPES),
        "triage": rng.choice("CCCD"),
        "missing": rng.choice([None, 0, 1, 2, 3, 5]),
        "hazards": rng.choice([None, None, *_HAZARDS]),
    }
    return {predicate: value for predicate, value in survey.items() if value is not None}


def _format_address(building: Feature, streets: list[Feature]) -> str | None:
    tags, centre = building["properties"], _compute_centre(building)
    if "addr:street" in tags:
        return f"{tags['addr:street']} {tags.get('addr:housenumber', '')}".strip()
    nearest_street = min(
        streets,
        key=lambda street: min(dist(centre, point) for point in street["geometry"]["coordinates"]),
        default=None,
    )
    return f"near {nearest_street['properties']['name']}" if nearest_street else None


def _compute_centre(building: Feature) -> tuple[float, float]:
    corners = building["geometry"]["coordinates"][0][:-1]
    return fmean(lon for lon, _ in corners), fmean(lat for _, lat in corners)
