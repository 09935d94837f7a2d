from django.urls import path
from django.views.decorators.http import require_POST

from approvals.notifications import views as notifications
from approvals.views import decision_history, decisions, evidence, inbox, playbooks, rules, shift_brief

urlpatterns = [
    path("brief/", shift_brief.show_shift_brief, name="brief"),
    path("brief/take/", require_POST(shift_brief.take_shift), name="take-shift"),
    path("", inbox.show_inbox, name="inbox"),
    path("items/<str:item_id>/", inbox.show_inbox, name="item"),
    path("assignees/", inbox.list_assignees, name="assignees"),
    path("tenants/", inbox.list_tenants, name="tenant-menu"),
    path("dismiss/", require_POST(decisions.dismiss_items), name="dismiss"),
    path("acknowledge/", require_POST(decisions.acknowledge_silences), name="acknowledge-silences"),
    path("approvals/<str:approval_id>/decision/", require_POST(decisions.decide_approval), name="decide"),
    path("approvals/<str:approval_id>/preview/", require_POST(decisions.preview_edit), name="preview-edit"),
    path("approvals/<str:approval_id>/reverse/", require_POST(decision_history.reverse_decision), name="reverse"),
    path("approvals/<str:approval_id>/outcome/", require_POST(decision_history.record_outcome), name="record-outcome"),
    path("approvals/<str:approval_id>/evidence/", evidence.show_evidence, name="evidence"),
    path("approvals/<str:approval_id>/evidence.json", evidence.download_evidence, name="download-evidence"),
    path("alerts/", require_POST(decisions.handle_alerts), name="handle-alerts"),
    path("decisions/", decision_history.show_decision_history, name="decisions"),
    path("rules/", rules.show_rules, name="rules"),
    path("rules/draft/", require_POST(rules.submit_draft), name="submit-rules"),
    path("rules/like/<str:approval_id>/", require_POST(rules.add_rule_to_draft), name="add-rule"),
    path("playbooks/", playbooks.list_playbooks, name="playbooks"),
    path("playbook/", playbooks.show_playbook, name="playbook"),
    path("playbooks/draft/", require_POST(playbooks.draft_playbook), name="draft-playbook"),
    path("playbooks/confirm/", require_POST(playbooks.confirm_playbook), name="confirm-playbook"),
    path("notifications/", notifications.show_notifications, name="notifications"),
    path("notifications/change/", require_POST(notifications.change_targets), name="change-targets"),
    path("notifications/slack/", require_POST(notifications.change_slack_app), name="change-slack"),
    path("notifications/slack/link/", require_POST(notifications.change_slack_link), name="change-slack-link"),
]
