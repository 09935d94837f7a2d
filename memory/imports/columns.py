"""Decide what each column of a table becomes: the id, the time, the place, a predicate, or nothing."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from memory.domain.errors import InvalidInputError
from memory.domain.names import normalize_name
from memory.domain.policy import WILDCARD, Policy
from memory.domain.predicate_policy import PredicatePolicy
from memory.domain.values import Value
from memory.imports.header_names import COORDINATE_TARGETS, SUBJECT_ID_HEADERS, normalize_header
from memory.imports.options import COLUMN_NAME_PREFIX, ImportKind, ImportOptions
from memory.imports.readers.document import ErrorCell
from memory.imports.tables import Table

ID_TARGET, OBSERVED_AT_TARGET, ROLE_TARGET, PLACE_TARGET = "id", "observed_at", "role", "lat,lon"
MAX_MAPPED_VALUES = 12

_MISSING_VALUE_MARKERS = {"", "_", "–", "—", "?", "n/a", "#n/a", "na", "nan", "nat", "null", "unknown"}
_MISSING_VALUE_MARKERS |= {"not_applicable", "not_known"}
_TEAM_TARGETS = dict.fromkeys(("id", "name", "team", "team_id", "team_name"), ID_TARGET) | {"role": ROLE_TARGET}
_PERSON_ID_PREFIXES = ("team", "assessor", "surveyor", "enumerator", "inspector", "user", "device", "submitter", "form")
# The record ids of KoboToolbox, ODK Central, Overpass, QGIS and ArcGIS.
_RECORD_ID_HEADERS = ("_id", "key", "_uuid", "instanceid", "meta_instanceid", "@id", "osm_id", "globalid", "uuid")
ROW_NUMBER_HEADERS = ("fid", "objectid")
_AXIS_TARGETS = {"x": "lon", "y": "lat"}
_DEGREES = re.compile(r"-?1?\d?\d[.,]\d{2,}")
_COORDINATE_SUFFIX = re.compile(r"(.+)_(latitude|longitude)")
# Latitude, longitude, altitude and accuracy, as ODK and KoboToolbox write them.
_GEOPOINT = re.compile(r"-?\d+\.\d+ -?\d+\.\d+ -?[\d.]+ [\d.]+")


@dataclass
class ColumnMapping:
    """A column with its `target`. `name` is its header, or a description if it has none.

    `values` are its distinct cells that make a claim. `value_mapping` maps those that are not among the target's
    choices to their replacements, and is empty if there are more than `MAX_MAPPED_VALUES`.
    """

    index: int
    header: str
    values: list[str]
    target: str | None = None
    is_explicit: bool = False
    rule: PredicatePolicy = field(default_factory=PredicatePolicy)
    value_mapping: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.header or f"column {self.index + 1}"


@lru_cache(maxsize=10_000)
def is_missing_value(text: str) -> bool:
    return normalize_header(text) in _MISSING_VALUE_MARKERS


def build_target_lookup(policy: Policy, kind: ImportKind | None) -> dict[str, str]:
    """Return the target of each normalized header that names one directly."""
    if kind == "teams":
        return _TEAM_TARGETS
    predicate_targets = {
        normalize_header(spelling): name
        for name in policy.literal_predicates
        for spelling in (policy.get_label(name), name)
    }
    coordinate_targets = COORDINATE_TARGETS if policy.has_coordinates else {}
    return coordinate_targets | predicate_targets | {ID_TARGET: ID_TARGET, OBSERVED_AT_TARGET: OBSERVED_AT_TARGET}


def list_known_headers(policy: Policy, kind: ImportKind | None) -> set[str]:
    return {*build_target_lookup(policy, kind), *(() if kind == "teams" else SUBJECT_ID_HEADERS)}


def list_targets(policy: Policy, kind: ImportKind) -> list[str]:
    if kind == "teams":
        return [ID_TARGET, ROLE_TARGET]
    place_targets = ["lat", "lon", PLACE_TARGET] if policy.has_coordinates else []
    return list(dict.fromkeys([ID_TARGET, OBSERVED_AT_TARGET, *policy.literal_predicates, *place_targets]))


def map_columns(table: Table, policy: Policy, kind: ImportKind, options: ImportOptions) -> list[ColumnMapping]:
    columns = [
        ColumnMapping(
            index, header, [cell for cell in dict.fromkeys(table.list_cells(index)) if not is_missing_value(cell)]
        )
        for index, header in enumerate(table.columns)
    ]
    for key, target in options.columns.items():
        column = _find_column(columns, key)
        column.target, column.is_explicit = _validate_target(policy, kind, column, target), True
    lookup = build_target_lookup(policy, kind)
    _assign_named_targets(columns, lookup, policy)
    if kind == "subjects":
        _assign_id(columns, table)
        if policy.has_coordinates:
            _assign_place(columns)
        if WILDCARD in policy.predicates:
            for column in _list_unassigned(columns):
                header = normalize_header(column.header)[:200]
                column.target = header if header.isprintable() and header not in ("", *lookup) else None
    selected_values = {_find_column(columns, key).index: values for key, values in options.values.items()}
    for column in columns:
        if kind == "subjects" and column.target not in (None, ID_TARGET, OBSERVED_AT_TARGET, PLACE_TARGET):
            column.rule = policy.get_predicate_policy(column.target or "") or column.rule
        if column.rule.type == "json" and not column.rule.aliases and _has_codes(column):
            column.rule = column.rule.model_copy(update={"type": "text"})
        column.value_mapping = _build_value_mapping(column, selected_values.get(column.index, {}))
    return columns


def _has_codes(column: ColumnMapping) -> bool:
    """Return whether reading `column` as numbers would lose a leading zero, or merge texts such as 2.10 and 2.1."""
    texts = {cell for cell in column.values if type(cell) is str}
    return any(
        re.fullmatch(r"0\d+", text) or (re.fullmatch(r"\d+\.\d+0", text) and text[:-1] in texts) for text in texts
    )


def _find_column(columns: list[ColumnMapping], key: str) -> ColumnMapping:
    name = normalize_header(key.removeprefix(COLUMN_NAME_PREFIX))
    for column in columns:
        if key == str(column.index) or (key.startswith(COLUMN_NAME_PREFIX) and normalize_header(column.name) == name):
            return column
    raise InvalidInputError(
        {"columns": f"there is no “{key.removeprefix(COLUMN_NAME_PREFIX)}” among {', '.join(c.name for c in columns)}"}
    )


def _validate_target(policy: Policy, kind: ImportKind, column: ColumnMapping, target: str) -> str | None:
    targets = list_targets(policy, kind)
    if not target.strip() or target in targets:
        return target.strip() or None
    if known_target := next((name for name in targets if normalize_header(name) == normalize_header(target)), None):
        return known_target
    if kind == "subjects" and policy.get_predicate_policy(target) and len(target) <= 200 and target.isprintable():
        return normalize_name(target)
    raise InvalidInputError({"columns": f"“{column.name}” cannot become {target}. Choose from: {', '.join(targets)}"})


def _list_unassigned(columns: list[ColumnMapping]) -> list[ColumnMapping]:
    return [column for column in columns if not (column.target or column.is_explicit)]


def _assign_named_targets(columns: list[ColumnMapping], lookup: dict[str, str], policy: Policy) -> None:
    """Map headers by `lookup`. A target's own name beats another spelling, which beats a form's group/question name."""

    def list_spellings(header: str) -> list[str | None]:
        name = normalize_header(header.rstrip("*:? "))
        short_name = _get_short_name(header, group_separator)
        return [name if lookup.get(name) == name else None, name, None if short_name == ID_TARGET else short_name]

    group_separator = _get_group_separator(columns)

    for rank in range(3):
        taken_targets = {column.target for column in columns if column.values or column.is_explicit}
        for column in _list_unassigned(columns):
            if target := lookup.get(list_spellings(column.header)[rank] or ""):
                rule = policy.get_predicate_policy(target)
                if target not in taken_targets or (rule and rule.many):
                    column.target = target
    # An empty column would only collide with the one that has the values.
    filled_targets = {column.target for column in columns if column.values}
    for column in columns:
        if not (column.values or column.is_explicit) and (
            column.target in filled_targets or column.target == ID_TARGET
        ):
            column.target = None


def _get_group_separator(columns: list[ColumnMapping]) -> str:
    """Return the pattern between a form's group and question. ODK Central, unlike KoboToolbox, writes a hyphen."""
    return r"[/-]" if any(column.header == "SubmissionDate" for column in columns) else "/"


def _get_short_name(header: str, group_separator: str) -> str:
    """Return `header` without a form's group, a unit of degrees, the dots of R or the @ of Overpass."""
    name = re.sub(r"^@(?=lat|lon)| ?\((deg|degrees|°|wgs ?84)\)$", "", header, flags=re.IGNORECASE)
    return normalize_header(re.split(group_separator, name)[-1].replace(".", " "))


def _assign_id(columns: list[ColumnMapping], table: Table) -> None:
    """Without an `id` column, choose one that names the subject, else a record id, else the only unique `… id`."""
    if any(column.target == ID_TARGET for column in columns):
        return
    group_separator = _get_group_separator(columns)
    candidates = [(_get_short_name(c.header, group_separator), c) for c in _list_unassigned(columns) if c.values]
    unique_columns = [(header, column) for header, column in candidates if len(column.values) == len(table.rows)]
    named_ids = [
        c for header, c in unique_columns if header.endswith("_id") and not header.startswith(_PERSON_ID_PREFIXES)
    ]
    choices = [
        *(
            column
            for name in SUBJECT_ID_HEADERS
            if name.endswith("id")
            for header, column in candidates
            if header == name
        ),
        *(
            column
            for name in (*SUBJECT_ID_HEADERS, *_RECORD_ID_HEADERS)
            for header, column in unique_columns
            if header == name
        ),
        *(column for header, column in candidates if header in ("subject", "worksite", "osm_id")),
        *(named_ids if len(named_ids) == 1 else ()),
        *(column for header, column in unique_columns if header in ROW_NUMBER_HEADERS),
    ]
    if choices:
        choices[0].target = ID_TARGET


def _assign_place(columns: list[ColumnMapping]) -> None:
    """Without lat and lon columns, use a form's `…_latitude` and `…_longitude` pair, X and Y, or a geopoint."""
    if any(
        column.target in ("lat", "lon", PLACE_TARGET) and (column.values or column.is_explicit) for column in columns
    ):
        return
    candidates = [column for column in _list_unassigned(columns) if column.values]
    # A form records "start-geopoint" by itself when it is opened, which may be far from the subject.
    candidates.sort(key=lambda column: "start" in column.header.lower())
    pairs: dict[str, dict[str, ColumnMapping]] = {}
    for column in candidates:
        if match := _COORDINATE_SUFFIX.fullmatch(normalize_header(column.header)):
            pairs.setdefault(match[1], {})[COORDINATE_TARGETS[match[2]]] = column
    axes = {_AXIS_TARGETS[name]: column for column in candidates if (name := column.header.lower()) in _AXIS_TARGETS}
    if all(_DEGREES.fullmatch(value) for column in axes.values() for value in column.values):
        pairs[""] = axes
    geopoints = ({PLACE_TARGET: column} for column in candidates if all(map(_GEOPOINT.fullmatch, column.values)))
    if chosen := next((pair for pair in pairs.values() if len(pair) == 2), None) or next(geopoints, None):
        for column in columns:
            column.target = None if column.target in ("lat", "lon") else column.target
        for target, column in chosen.items():
            column.target = target


def _build_value_mapping(column: ColumnMapping, selected_values: dict[str, str]) -> dict[str, str]:
    rule = column.rule
    invalid_values = [
        text
        for text in (column.values if rule.choices and not rule.many else ())
        if not (isinstance(text, ErrorCell) or rule.normalize_value(Value.from_data(str(text))))
    ]
    # A form exports a choice's name, which has underscores for spaces.
    choices = {normalize_header(choice): choice for choice in rule.choices}
    texts = map(str, invalid_values) if len(invalid_values) <= MAX_MAPPED_VALUES else ()
    return {text: choices.get(normalize_header(text), "") for text in texts} | selected_values
