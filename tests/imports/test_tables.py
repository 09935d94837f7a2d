"""Finding a table's header, ids, places, times and numbers."""

import pytest

from memory.domain.errors import DomainError
from memory.services.schemas import format_rfc3339
from tests.support.imports import get_claims, import_file, plan_import


def list_times(plan):
    assert plan.is_runnable, plan.questions
    return [row.observed_at and format_rfc3339(row.observed_at)[:16] for row in plan.rows]


def build_dated_csv(*times):
    return "id,missing,observed_at\n" + "".join(f'S{index},1,"{time}"\n' for index, time in enumerate(times))


@pytest.mark.parametrize(
    "content",
    [
        ",host,owner\n0,web-1,blue\n1,web-2,red\n",
        '"","host","owner"\n"1","web-1","blue"\n"2","web-2","red"\n',
        "Hosts\n\nhost,owner\nweb-1,blue\nweb-2,red\n",
    ],
)
def test_the_header_is_found_under_a_policy_that_names_no_predicate(open_tenant, content):
    assert list(get_claims(plan_import(open_tenant, content)).values()) == [
        {"host": "web-1", "owner": "blue"},
        {"host": "web-2", "owner": "red"},
    ]


def test_a_cell_that_looks_like_a_header_does_not_make_its_row_the_header(open_tenant):
    plan = plan_import(open_tenant, "column,type\nid,integer\nobserved_at,time\n")
    assert [claims["column"] for claims in get_claims(plan).values()] == ["id", "observed_at"]


def test_a_file_without_a_header_raises_a_question(open_tenant):
    assert [question.option for question in plan_import(open_tenant, "web-1,4\nweb-2,8\n").questions] == ["header_row"]


def test_a_file_whose_only_matching_column_is_empty_is_refused_with_its_columns(rescue_tenant):
    content = (
        "SubmissionDate,damage,Status,KEY\n2026-12-03T10:00:00Z,heavy,,uuid:1\n2026-12-03T11:00:00Z,none,,uuid:2\n"
    )
    with pytest.raises(DomainError, match="Its columns are: SubmissionDate, damage, Status, KEY"):
        import_file(rescue_tenant, content)
    assert rescue_tenant.admin_client.list_items("/tasks") == []


@pytest.mark.parametrize("header", ["Worksite ID", "_id", "KEY", "Building ID"])
def test_a_recognised_id_column_names_the_subjects(rescue_tenant, header):
    plan = plan_import(rescue_tenant, f"floors,{header}\n2,101\n3,102\n")
    assert get_claims(plan) == {"101": {"floors": 2}, "102": {"floors": 3}}
    assert (plan.notes, plan.warnings) == ([f"Subjects are named by the column “{header}”."], [])


def test_a_file_without_an_id_has_a_warning(rescue_tenant):
    assert plan_import(rescue_tenant, "address,floors\nPier 2,1\n").warnings[0].startswith("No column is the id")


@pytest.mark.parametrize(
    "content",
    [
        "_id;site/floors;gps;_gps_latitude;_gps_longitude;_gps_altitude\n7;2;60.1 24.9 0 5;60.1;24.9;0\n",
        "SubmissionDate,site-floors,gps-Latitude,gps-Longitude,KEY\n2026-12-03T10:00:00Z,2,60.1,24.9,7\n",
        "_id,floors,start-geopoint,gps\n7,2,10.5 10.5 0.0 5.0,60.1 24.9 0.0 5.0\n",
    ],
    ids=["kobo", "odk", "geopoint"],
)
def test_the_coordinate_columns_of_a_form_are_the_place(rescue_tenant, content):
    assert get_claims(plan_import(rescue_tenant, content)) == {"7": {"floors": 2, "lat": 60.1, "lon": 24.9}}


@pytest.mark.parametrize("step", [1, -1])
def test_dated_rows_are_the_history_of_their_subject(rescue_tenant, step):
    rows = ["A1,0,2026-12-03 10:00", "A1,3,2026-12-03 14:00"][::step]
    content = "\n".join(["id,missing,observed_at", *rows])
    assert import_file(rescue_tenant, content)[1].startswith("Added 2 of 2 rows")
    assert rescue_tenant.get_belief_values("A1", "missing") == [3]
    assert rescue_tenant.get_belief_values("A1", "missing", valid_at="2026-12-03T12:00:00Z") == [0]
    assert import_file(rescue_tenant, content)[1].startswith("Added 0 of 2 rows")


def test_times_without_a_date_need_the_date(rescue_tenant):
    content = "id,missing,observed_at\nA1,0,10:00\nA1,3,14:00\n"
    assert [question.option for question in plan_import(rescue_tenant, content).questions] == ["date"]
    assert list_times(plan_import(rescue_tenant, content, date="2026-12-03")) == [
        "2026-12-03T10:00",
        "2026-12-03T14:00",
    ]


def test_different_undated_rows_with_one_id_are_a_conflict(rescue_tenant):
    plan = plan_import(rescue_tenant, "id,missing,note\nA,0,\nA,3,\nB,1,north\nB,1,south\n")
    assert get_claims(plan) == {"B": {"missing": 1}}
    assert [omission.split(":")[:2] for omission in plan.omissions] == [
        ["Line 2", " it is in a conflict"],
        ["Line 3", " it is in a conflict"],
        ["Line 5", " it conflicts with line 4"],
    ]
    assert plan.notes == []


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["2026/12/03", "n/a"], ["2026-12-03T00:00", None]),
        (["25.11.2026", "3.12.2026 9.05"], ["2026-11-25T00:00", "2026-12-03T09:05"]),
        (["3 Dec 2026", "Dec 3, 2026 2:30 PM"], ["2026-12-03T00:00", "2026-12-03T14:30"]),
        (["03/12/2026", "25/11/2026"], ["2026-12-03T00:00", "2026-11-25T00:00"]),
        (["03/12/2026", "11/25/2026"], ["2026-03-12T00:00", "2026-11-25T00:00"]),
        (["2026-12-03 10:00 UTC+3", "2026-12-03T10:00:00.000+03:00"], ["2026-12-03T07:00"] * 2),
    ],
)
def test_a_column_of_dates_with_one_reading_is_read(rescue_tenant, times, expected):
    plan = plan_import(rescue_tenant, build_dated_csv(*times))
    assert (list_times(plan), plan.omissions) == (expected, [])


def test_a_column_of_dates_with_two_readings_raises_a_question(rescue_tenant):
    content = build_dated_csv("03/12/2026")
    assert [question.option for question in plan_import(rescue_tenant, content).questions] == ["date_order"]
    assert list_times(plan_import(rescue_tenant, content, date_order="month-first")) == ["2026-03-12T00:00"]


@pytest.mark.parametrize("time", ["December", "3 Dec", "2026-12-03 10:00 IST", "2099-01-01", "12"])
def test_an_unusable_time_is_named_and_its_row_is_undated(rescue_tenant, time):
    plan = plan_import(rescue_tenant, build_dated_csv(time))
    assert list_times(plan) == [None]
    assert plan.omitted_cells[0].startswith(f"Line 2, observed_at: “{time}”")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('id,count\nA,"1,250"\n', 1250),
        ("id;count\nA;1.250\n", 1250),
        ("id;count\nA;1 250\n", 1250),
        ("id,count\nA,2.000\n", 2),
        ("id,size\nA,4.134\n", 4.134),
        ("id;size\nA;4,134\nB;2,5\n", 4.134),
        ("id;size\nA;4,134\nB;2.5\n", 4134),
    ],
)
def test_the_column_type_and_the_file_determine_the_decimal_mark(make_tenant, content, expected):
    tenant = make_tenant('[roles.team]\n[predicates.count]\ntype = "integer"\n[predicates.size]\ntype = "number"')
    assert list(get_claims(plan_import(tenant, content))["A"].values()) == [expected]


def test_an_untyped_column_has_numbers_only_where_no_text_is_lost(open_tenant):
    plan = plan_import(open_tenant, "id;a;b;c;d;e\nA;1.234,5;\u221217,75;007;192.168.100.200;+358401234567\n")
    assert list(get_claims(plan)["A"].values()) == [1234.5, -17.75, "007", "192.168.100.200", "+358401234567"]


def test_a_number_with_two_readings_raises_a_question(open_tenant):
    content = "id;size\nA;4,134\n"
    assert plan_import(open_tenant, content).questions[0].choices == {"point": "4134", "comma": "4.134"}
    assert get_claims(plan_import(open_tenant, content, decimal_mark="comma")) == {"A": {"size": 4.134}}


@pytest.mark.parametrize("row_count", [100_001, 120_000])
def test_too_many_rows_are_refused_whatever_the_line_ending(rescue_tenant, row_count):
    with pytest.raises(DomainError, match="at most 100,000 rows"):
        plan_import(rescue_tenant, "id,floors\r\r\n" + "".join(f"S{n},1\r\r\n" for n in range(row_count)))


@pytest.mark.parametrize(
    ("encoding", "addresses"),
    [
        ("cp1254", ["Kahramanmaraş Şehit Caddesi", "İskenderun Çarşı", "Adıyaman Gölbaşı Dağı"]),
        ("cp1252", ["Töölö", "Töölö", "Töölö"]),
        ("cp1252", ["Århus Ø", "Nørrebrogade", "Ålborg Øst"]),
        ("cp1251", ["улица Ленина", "Советская площадь", "проспект Мира"]),
    ],
)
def test_a_legacy_encoding_is_detected_and_named(rescue_tenant, encoding, addresses):
    content = "id,address\n" + "".join(f"S{index},{address}\n" for index, address in enumerate(addresses))
    plan = plan_import(rescue_tenant, content.encode(encoding))
    assert [claims["address"] for claims in get_claims(plan).values()] == addresses
    assert content.encode(encoding).decode(plan.notes[0].split()[2].rstrip(".")) == content
    assert f"“{addresses[0].split()[0]}”" in plan.encoding_warnings[0]


def test_teams_that_differ_only_in_case_raise_a_question(rescue_tenant):
    content = "team\nAlpha\nalpha\n"
    assert "“alpha” and “Alpha”" in plan_import(rescue_tenant, content, kind="teams").questions[0].text
    for answer, expected in (("same", ["Alpha"]), ("distinct", ["Alpha", "alpha"])):
        assert list(plan_import(rescue_tenant, content, kind="teams", case_variants=answer).teams) == expected


def test_an_id_that_differs_only_in_case_from_a_subject_raises_a_question(rescue_tenant):
    import_file(rescue_tenant, "id,floors\nD-2,1\nC-11,1\n")
    content = "id,floors\nd-2,2\nC11,2\n"
    with pytest.raises(DomainError, match="“d-2” and “D-2”"):
        import_file(rescue_tenant, content)
    assert list(get_claims(plan_import(rescue_tenant, content, case_variants="same"))) == ["D-2", "C11"]


@pytest.mark.parametrize(
    ("content", "expected_lines"),
    [
        ("Ref,address,missing\nA,Main,2\nB,Pier,3\n,Total,5\n", [4]),
        ("id,missing\nA,2\nB,3\nSector A total,5\nTotal station,4\nTOTAL (3 sites),9\n", [4, 6]),
        ("id,missing,rescued\nA,1,2\nid,rescued,missing\nC,10,0\nid,missing,rescued\nD,1,2\n", [3, 4]),
        ("id,address,floors,missing\nA,Main St, 5,2,\nB,Pier,3,1\n", [2]),
        ("id,floors\nNorth school,2\nunknown,3\n?,1\nNA,1\nSource: OCHA\n(2 rows)\n", [3, 4, 6, 7]),
        ("KEY,floors,ReviewState\nuuid:1,2,approved\nuuid:2,3,rejected\n", [3]),
    ],
    ids=["total", "subtotals", "second table", "shifted cells", "footnotes", "rejected"],
)
def test_a_line_that_is_no_row_of_the_table_is_left_out(rescue_tenant, content, expected_lines):
    plan = plan_import(rescue_tenant, content)
    assert [omission.split(":")[0] for omission in plan.omissions] == [f"Line {number}" for number in expected_lines]


@pytest.mark.parametrize(
    "content",
    [
        "X,Y,Worksite.ID,Live.victims\n24.912,60.123,A,2\n",
        "@id\t@lat\t@lon\tlive_victims\nA\t60.123\t24.912\t2\n",
        'id,Lat (deg),Lon (deg),live_victims\n"A" , "60.123" ,24.912,2\n',
        '"id","lat","lon","live_victims"\n"1","A",60.123,24.912,2\n',
        "SubmissionDate,site-worksite_id,lat,lon,live_victims,KEY\n2026-12-03,A,60.123,24.912,2,uuid:1\n",
    ],
    ids=["qgis and r", "overpass", "typed", "row names", "odk"],
)
def test_the_headers_of_other_tools_are_recognised(rescue_tenant, content):
    assert get_claims(plan_import(rescue_tenant, content)) == {"A": {"lat": 60.123, "lon": 24.912, "live_victims": 2}}


def test_an_invalid_date_does_not_settle_the_order_of_the_others(rescue_tenant):
    assert plan_import(rescue_tenant, build_dated_csv("03/12/2026", "06/31/2026")).questions[0].option == "date_order"


def test_a_range_of_times_is_not_read_as_an_offset(rescue_tenant):
    plan = plan_import(rescue_tenant, build_dated_csv("2026-12-03 09:00-10:00", "2026-12-03T09:00-10:00"))
    assert list_times(plan) == [None, "2026-12-03T19:00"]


def test_an_untyped_column_of_codes_stays_text(open_tenant):
    assert get_claims(plan_import(open_tenant, "id,plot,zip,cost\nA,2.10,00100,2.50\nB,2.1,10115,3\n")) == {
        "A": {"plot": "2.10", "zip": "00100", "cost": 2.5},
        "B": {"plot": "2.1", "zip": "10115", "cost": 3},
    }


def test_the_origin_is_not_a_place(rescue_tenant):
    plan = plan_import(rescue_tenant, "id,lat,lon\nA,0,0\nB,0,32.5\n")
    assert (get_claims(plan), len(plan.omitted_cells)) == ({"A": {}, "B": {"lat": 0, "lon": 32.5}}, 1)
