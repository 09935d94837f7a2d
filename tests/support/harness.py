"""A test harness for one tenant: a manual clock, and HTTP clients for its agents and operators."""

from itertools import count

from django.test import Client as DjangoClient

from memory.accounts import accounts, tokens
from memory.accounts.models import Tenant, Token, generate_graph_name
from memory.assistant import job_handlers, llm
from memory.services import exercise, graph_rebuild, pending_items, tenants
from memory.services.schemas import format_rfc3339
from memory.services.timeout_sweep import sweep_timeouts
from memory.storage.engine import Graph
from tests.support.api_client import ApiClient, assert_ok

START_MS = 1_800_000_000_000
MINUTE_MS = 60_000

_tenant_numbers = count()


def get_or_create_user(name):
    user = accounts.find_or_build_user(name)
    user.save()
    return user


class TenantHarness:
    """A new tenant whose admin is the user "chief". With `live`, it uses the real clock instead of a manual one."""

    def __init__(self, url, policy, *, live=False):
        self.url, self.clients, self.now = url, [], START_MS
        slug = f"t{next(_tenant_numbers)}"
        self.tenant = Tenant(slug=slug, graph=generate_graph_name(slug))
        self.caller = self.tenant.build_caller("chief", "admin")
        toml = policy if "\n" in policy else tenants.read_built_in_policy(policy)
        tenants.create_tenant_graph(self.caller, tenants.PolicyIn(toml=toml), None if live else START_MS)
        self.tenant.save()
        self.admin_client = self.add_member("chief", "admin")

    def add_member(self, name, role="coordinator"):
        member, _ = self.tenant.memberships.update_or_create(user=get_or_create_user(name), defaults={"role": role})
        return self.create_client(tokens.issue_secret(Token(tenant=self.tenant, member=member)))

    def add_agent(self, name, role="team"):
        return self.create_client(self.admin_client.post_json("/agents", name=name, role=role)["token"])

    def create_client(self, token):
        self.clients.append(ApiClient(self.url, token))
        return self.clients[-1]

    def create_browser(self, name="chief"):
        browser = DjangoClient(headers={"host": "localhost"})
        browser.force_login(get_or_create_user(name))
        return browser

    def get_page(self, path="", name="chief", query=None, **extra_query):
        """GET the tenant page at `path` as the user `name`, assert status 200, and return the body."""
        response = self.create_browser(name).get(f"/t/{self.tenant.slug}/{path}", query or extra_query)
        assert response.status_code == 200
        return response.text

    def submit_form(self, path, /, as_user="chief", **fields):
        """POST `fields` to the tenant page at `path` as an htmx request from the user `as_user`."""
        return self.create_browser(as_user).post(
            f"/t/{self.tenant.slug}/{path}", fields, headers={"HX-Request": "true"}
        )

    def get_all_pages(self, fact, subject, source):
        """Return the concatenated HTML of the pages that can show `fact`, `subject` or `source`."""
        paths = [
            "",
            "board/",
            "audit/",
            "doubts/",
            "sources/",
            "graph/",
            "teams/",
            "radio/",
            "brief/",
            "activity/",
            "board/print/",
            f"facts/{fact['id']}/",
        ]
        named_pages = [("subject/", subject), ("source/", source), ("source/preview/", source)]
        search_pages = [self.get_page("search/", q=subject, show=show) for show in ("beliefs", "notes", "facts")]
        return "".join(
            [
                *map(self.get_page, paths),
                *(self.get_page(path, query={"name": name}) for path, name in named_pages),
                *search_pages,
            ]
        )

    def set_trust(self, source, trust=0.9):
        assert_ok(self.admin_client.put(f"/sources/{source}", json={"trust": trust}))

    def advance_clock(self, minutes, *, run_sweep=True):
        self.now += round(minutes * MINUTE_MS)
        exercise.advance_clock(self.caller, self.now)
        if run_sweep:
            sweep_timeouts(self.tenant.build_caller())

    def format_time(self, minutes=0):
        """Return the RFC 3339 time `minutes` after the tenant's current time."""
        return format_rfc3339(self.now + round(minutes * MINUTE_MS))

    @property
    def seq(self):
        return self.caller.create_reader().seq

    def get_belief_values(self, subject, predicate, **query):
        return [
            belief["value"]
            for belief in self.admin_client.list_items("/beliefs", subject=subject, predicate=predicate, **query)
        ]

    def get_fact(self, fact):
        return self.admin_client.get_json(f"/facts/{fact['id']}")

    def get_statuses(self, *facts):
        return [self.get_fact(fact)["status"] for fact in facts]

    def list_leases(self, subject):
        return [
            (lease["holder"], lease["epoch"], lease["welfare"])
            for lease in self.admin_client.list_items("/leases", subject=subject)
        ]

    def list_pending_approvals(self, **query):
        return self.admin_client.list_items("/approvals", status="pending", **query)

    def get_approval(self, approval):
        return self.admin_client.get_json(f"/approvals/{approval['id']}")

    def list_alerts(self):
        return [(alert["kind"], alert["urgent"]) for alert in self.admin_client.list_items("/alerts")]

    def get_stale_flags(self, *facts):
        return [self.get_fact(fact)["stale"] for fact in facts]

    def revoke_source(self, source, **fields):
        """Revoke `source`, assert that the revoked facts match the preview, and return the preview."""
        preview = self.admin_client.get_json(f"/sources/{source}/blast-radius", limit=1000, **fields)
        revoked_before = {fact["id"] for fact in self.admin_client.list_items("/facts", status="revoked")}
        revoked_count = self.admin_client.post_json(f"/sources/{source}/revoke", reason="Compromised.", **fields)[
            "count"
        ]
        newly_revoked = [
            fact["id"]
            for fact in self.admin_client.list_items("/facts", status="revoked")
            if fact["id"] not in revoked_before
        ]
        assert revoked_count == len(newly_revoked)
        assert preview["count"] == revoked_count
        assert [fact["id"] for fact in preview["items"]] == newly_revoked[:1000]
        return preview

    def reinstate_source(self, source):
        return self.admin_client.post_json(f"/sources/{source}/reinstate", reason="A false alarm.")["count"]

    def run_llm_jobs(self, job=None):
        """Run the pending LLM jobs inline. If `job` (an observation or a turn) is given, return it reloaded."""
        for pending_job in pending_items.list_pending_llm_jobs(self.caller):
            job_handlers.execute_job(self.tenant.build_caller(), pending_job, llm.run_model)
        return job and self.admin_client.get_json(f"/{'turns' if 'task' in job else 'observations'}/{job['id']}")

    def ask_assistant(self, question, **fields):
        return self.run_llm_jobs(self.admin_client.post_json("/assistant", question=question, **fields))

    def resolve_all_alerts(self):
        for alert in self.admin_client.list_items("/alerts"):
            self.admin_client.post_json(
                f"/alerts/{alert['id']}/resolve", version=alert["version"], outcome="Dealt with."
            )

    def verify_log(self):
        """Assert that the log verifies and replays to the same graph."""
        assert graph_rebuild.verify_graph(self.caller).difference is None

    def close(self):
        for client in self.clients:
            client.close()
        Graph(self.tenant.graph).delete()
        Tenant.objects.filter(pk=self.tenant.pk).update(archived=True, distilled=True)
