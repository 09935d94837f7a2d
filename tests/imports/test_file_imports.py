"""Importing subjects, teams and maps."""

import io
import json

import pytest
from openpyxl import Workbook

from memory.domain.errors import DomainError
from memory.imports import plan_execution
from tests.support.imports import get_claims, import_file, plan_import

CLEAN_CSV = """\
id,lat,lon,address,floors,triage,hazards,owner
C-5,60.1699,24.9384,"Töölönkatu 3, rear",4,A,gas; asbestos,City
C-6,60.17,24.941,Café square,,c,,
D-1,60.1712,24.94,Pier 2,0,Unknown,,Port
"""
SEMICOLON_CSV = """\
Worksites, as of Monday;;;
;;;

 ID ;Latitude;Longitude;Address;Floors;TRIAGE;Hazards;Owner
#meta+id;#geo+lat;#geo+lon;;;;;
C-5;60,1699;24,9384;Töölönkatu 3, rear;4,0;a;"gas; asbestos";City
;;;;;;;
C-6;60,17;24,941;Café square;n/a;C;;
D-1;60,1712;24,94; Pier 2 ;0;;;Port
"""
OSM_XML = """<osm version="0.6">
<way id="7"><nd ref="1"/><nd ref="2"/><nd ref="3"/><nd ref="1"/><tag k="building" v="school"/></way>
<way id="8"><nd ref="1"/><nd ref="2"/><tag k="highway" v="path"/><tag k="name" v="&lt;b&gt;Lane"/></way>
<node id="1" lat="60.0" lon="25.0"/><node id="2" lat="60.003" lon="25.0"/>
<node id="3" lat="60.0" lon="25.003"/></osm>"""


def build_workbook():
    workbook, buffer = Workbook(), io.BytesIO()
    rows = [["Worksites"], [], CLEAN_CSV.splitlines()[0].split(",")]
    rows += [["C-5", 60.1699, 24.9384, "Töölönkatu 3, rear", 4, "A", "gas; asbestos", "City"]]
    for row in [*rows, ["C-6", 60.17, 24.941, "Café square", None, "C"], ["D-1", 60.1712, 24.94, "Pier 2", 0]]:
        workbook.active.append(row)
    workbook.create_sheet("Notes").append(["Collected by the fire brigade"])
    workbook.save(buffer)
    return buffer.getvalue()


def test_a_table_import_is_idempotent_and_can_be_revoked(rescue_tenant):
    plan, _ = import_file(
        rescue_tenant, CLEAN_CSV.replace("owner", "status").replace("City", "search").replace("Port", "done")
    )
    assert [rescue_tenant.get_belief_values("C-5", name) for name in ("hazards", "status", "lon")] in (
        [order, ["search"], [24.9384]] for order in (["gas", "asbestos"], ["asbestos", "gas"])
    )
    assert [rescue_tenant.get_belief_values(site, "floors") for site in ("C-6", "D-1")] == [[], [0]]
    assert rescue_tenant.list_pending_approvals() == []
    assert rescue_tenant.list_alerts() == []
    assert rescue_tenant.admin_client.get_json(f"/sources/{plan.source}")["kind"] == "import"
    seq = rescue_tenant.seq
    plan_execution.execute_plan(
        rescue_tenant.tenant,
        rescue_tenant.tenant.build_caller("deputy", "coordinator"),
        "copy.csv",
        plan,
        lambda *_: None,
    )
    assert rescue_tenant.seq == seq
    rescue_tenant.revoke_source(plan.source)
    assert rescue_tenant.admin_client.list_items("/beliefs") == []
    with pytest.raises(DomainError, match="Reinstate"):
        plan_execution.execute_plan(rescue_tenant.tenant, rescue_tenant.caller, "copy.csv", plan, lambda *_: None)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN_CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.csv", SEMICOLON_CSV.encode("cp1252")),
        ("a.txt", SEMICOLON_CSV.replace(";", "\t").replace("gas\t", "gas;").encode("utf-16")),
        ("a.CSV", f"sep=,\n{CLEAN_CSV}\n\n".encode()),
        ("a.xlsx", build_workbook()),
    ],
    ids=["bom", "semicolons", "unicode text", "sep", "xlsx"],
)
def test_encodings_delimiters_and_file_formats_give_the_same_import(rescue_tenant, name, content):
    clean_plan, variant_plan = plan_import(rescue_tenant, CLEAN_CSV), plan_import(rescue_tenant, content, name)
    assert variant_plan.omissions == []
    assert variant_plan.source == clean_plan.source
    assert len(variant_plan.rows) == 3
    assert [column.casefold() for column in variant_plan.unused_columns] == ["owner"]


def test_a_row_without_an_id_gets_a_subject_derived_from_its_content(rescue_tenant):
    decimal_point_plan, decimal_comma_plan = (
        plan_import(rescue_tenant, text) for text in ("lat,lon,x\n42.5,13.25,a\n", "X;Lat;Lon\na;42,50;13,25\n")
    )
    assert (
        decimal_point_plan.rows[0].subject
        == decimal_comma_plan.rows[0].subject
        != plan_import(rescue_tenant, "lat,lon,x\n42.5,13.25,b\n").rows[0].subject
    )


def test_each_row_and_cell_that_is_left_out_is_named_with_its_reason(rescue_tenant):
    rows = ["A,1,1,2", "B,1,1,many", ",1,1,1", "C,4400000,1,1", "D,1,,1", "E,1,1,1,1", "A,1,1,2", "F,1,1,#REF!"]
    plan, _ = import_file(rescue_tenant, "\n".join(["id,lat,lon,floors", *rows, "Total,,,9", "Source: the council"]))
    assert plan.omitted_rows == [
        "Line 4: its id is empty.",
        "Line 7: it has more cells than the header, such as “1”. A comma in a value needs quotation marks.",
        "Line 10: it is a total, which would be counted twice.",
        "Line 11: it is a line of text, and no row of the table.",
    ]
    assert plan.omitted_cells == [
        "Line 3, floors: “many” is not a whole number from 0 up to 1,000,000.",
        "Line 5, lat: “4400000” is not in degrees (WGS 84).",
        "Line 5, lon: the row has only this coordinate, so it gets no place.",
        "Line 6, lat: the row has only this coordinate, so it gets no place.",
        "Line 9, floors: it has the error #REF!.",
    ]
    assert plan.notes == ["Rows that only repeat another: line 8."]
    place = {"lat": 1, "lon": 1}
    assert get_claims(plan) == {
        "A": place | {"floors": 2},
        "B": place,
        "C": {"floors": 1},
        "D": {"floors": 1},
        "F": place,
    }


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "empty"),
        ("a.csv", b'id,address\nA,"open\nB,b\n', "quotation"),
        ("a.xlsx", build_workbook()[:-200], "damaged"),
        ("a.geojson", b"[1]", "not a GeoJSON"),
        ("a.osm", b"<osm ", "not valid XML"),
        ("a.csv", b"<!DOCTYPE html>\n<html><body>Sign in, please</body></html>", "a web page"),
        ("a.xml", b'<?xml version="1.0"?>\n<rss version="2.0"></rss>', "root element <rss>"),
        ("a.pdf", b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n1 0 obj\n\0\0\0", "a PDF document"),
        ("a.json", b'{"type": "Topology", "objects": {}}', "TopoJSON"),
    ],
    ids=range(9),
)
def test_an_unreadable_file_is_refused_with_the_cause(rescue_tenant, name, content, cause):
    with pytest.raises(DomainError, match=cause):
        plan_import(rescue_tenant, content, name)


def test_an_undated_list_does_not_replace_what_a_team_has_reported(rescue_tenant):
    rescue_tenant.add_agent("t").send_claim("C-5", "floors", 7)
    rescue_tenant.advance_clock(60)
    assert "left as they had been reported: 1" in import_file(rescue_tenant, CLEAN_CSV)[1]
    import_file(rescue_tenant, "id,floors,observed_at\nC-5,5,2027-01-15 07:00\n")
    assert rescue_tenant.get_belief_values("C-5", "floors") == [7]
    assert rescue_tenant.get_belief_values("C-5", "triage") == ["A"]
    import_file(rescue_tenant, CLEAN_CSV, overwrite=True)
    assert rescue_tenant.get_belief_values("C-5", "floors") == [4]


def test_importing_a_file_again_undoes_a_later_import(rescue_tenant):
    outcomes = [import_file(rescue_tenant, f"id,missing\nA,{number}\n")[1][:7] for number in (5, 0, 5, 5)]
    assert outcomes == ["Added 1"] * 3 + ["Added 0"]
    assert rescue_tenant.get_belief_values("A", "missing") == [5]


def test_a_predicate_named_role_is_parsed_by_its_policy_rule(make_tenant):
    tenant = make_tenant('[roles.team]\n[predicates.role]\nchoices = ["web", "db"]\nmany = true')
    plan, _ = import_file(tenant, "id,role\nhost-1,web; db\nhost-2,printer\n")
    assert sorted(tenant.get_belief_values("host-1", "role")) == ["db", "web"]
    assert plan.omissions == ["Line 3, role: “printer” is not one of web, db."]
    assert plan_import(tenant, "name,role\nAlpha,team\n", kind="teams").teams == {"Alpha": "team"}


def test_polygons_import_as_points_and_an_osm_extract_sets_the_basemap(rescue_tenant):
    square = {"type": "Polygon", "coordinates": [[[25, 60], [25.002, 60], [25.002, 60.002], [25, 60.002], [25, 60]]]}
    feature = {"type": "Feature", "id": 9, "geometry": square, "properties": {"floors": 2.0, "use": None}}
    import_file(rescue_tenant, json.dumps({"type": "FeatureCollection", "features": [feature]}), "a.geojson")
    import_file(rescue_tenant, OSM_XML, "a.osm", kind="subjects")
    assert [marker[:3] for marker in json.loads(rescue_tenant.get_page("map/places.json"))["places"]] == [
        ["way/7", 60.001, 25.001],
        ["9", 60.001, 25.001],
    ]
    assert rescue_tenant.get_belief_values("way/7", "use") == ["school"]
    assert rescue_tenant.tenant.basemap.osm is True
