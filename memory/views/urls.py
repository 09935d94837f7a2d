"""URL patterns for a tenant's pages, under /t/SLUG/."""

from django.urls import path
from django.views.decorators.http import require_POST

from memory.views import agents, audit, board, exports, facts, graph, lessons, search, settings, sources, subject, teams

urlpatterns = [
    path("board/", board.show_board, name="board"),
    path("board/reassign/", require_POST(subject.request_reassignment), name="ask-to-reassign"),
    path("board/print/", board.show_printable_board, name="paper-board"),
    path("board.csv", exports.export_board_csv, name="board-csv"),
    path("board.geojson", exports.export_board_geojson, name="board-geojson"),
    path("activity/", exports.export_activity_log, name="activity"),
    path("teams/", teams.list_teams, name="teams"),
    path("teams/act/", require_POST(teams.apply_team_action), name="act-on-team"),
    path("teams/take-off/", require_POST(teams.end_support_lease), name="take-off"),
    path("teams/device/", require_POST(teams.issue_device_link), name="device-link"),
    path("radio/", teams.show_radio_log, name="radio"),
    path("radio/enter/", require_POST(teams.submit_radio_entry), name="radio-enter"),
    path("settings/", settings.show_settings, name="settings"),
    path("settings/member/", require_POST(settings.set_member), name="set-member"),
    path("settings/redact/", require_POST(settings.redact_text), name="redact"),
    path("settings/policy/", require_POST(settings.set_policy), name="set-policy"),
    path("subject/panel/", subject.show_subject_panel, name="subject-panel"),
    path("subject/", subject.show_subject, name="subject"),
    path("subject/assign/", require_POST(subject.assign_subject), name="assign"),
    path("subject/merge/", require_POST(subject.request_merge), name="ask-to-merge"),
    path("checks/", board.show_checks, name="checks"),
    path("facts/<str:fact_id>/", facts.show_fact, name="fact"),
    path("facts/<str:fact_id>/panel/", facts.show_fact_panel, name="fact-panel"),
    path("facts/<str:fact_id>/retract/", require_POST(facts.retract_fact), name="retract"),
    path("facts/<str:fact_id>/decision/", require_POST(facts.decide_fact), name="decide-fact"),
    path("doubts/", facts.list_doubtful_facts, name="doubts"),
    path("sources/", sources.list_sources, name="sources"),
    path("source/", sources.show_source, name="source"),
    path("source/panel/", sources.show_source_panel, name="source-panel"),
    path("source/preview/", sources.show_preview, name="preview"),
    path("source/trust/", require_POST(sources.set_trust), name="set-trust"),
    path("source/change/", require_POST(sources.revoke_or_reinstate), name="revoke-or-reinstate"),
    path("connect/", agents.show_connect_page, name="connect"),
    path("connect/change/", require_POST(agents.manage_agent), name="change-agents"),
    path("connect/arrival/", agents.show_first_report, name="arrival"),
    path("graph/", graph.show_graph, name="graph"),
    path("search/", search.show_search_results, name="search"),
    path("lessons/", lessons.list_lessons, name="lessons"),
    path("audit/", audit.show_audit_log, name="audit"),
    path("audit/<int:seq>/", audit.show_event, name="event"),
]
