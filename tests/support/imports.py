"""Plan and run imports, directly or through the Import page."""

import io
from html.parser import HTMLParser

from memory.imports import plan_execution, planning, tasks
from memory.imports.models import Upload
from memory.imports.options import ImportOptions


def plan_import(tenant, content, name="sites.csv", **options):
    content = content.encode() if isinstance(content, str) else content
    return planning.build_plan(tenant.caller, name, content, ImportOptions(**options))


def import_file(tenant, content, name="sites.csv", **options):
    """Plan and run an import of `content`, and return the plan and the outcome message."""
    plan = plan_import(tenant, content, name, **options)
    return plan, plan_execution.execute_plan(tenant.tenant, tenant.caller, name, plan, lambda *_: None)


def get_claims(plan):
    """Return each subject's values by predicate. Assert that the plan can run."""
    assert plan.is_runnable, (plan.refusal, plan.questions)
    return {row.subject: {claim.predicate: claim.value.data for claim in row.claims} for row in plan.rows}


class FormFields(HTMLParser):
    """`values` are the fields that a browser would submit from `html`."""

    def __init__(self, html):
        super().__init__()
        self.values, self.select_name = {}, None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        if tag == "select":
            self.select_name = attributes["name"]
        elif tag == "option" and ("selected" in attributes or self.select_name not in self.values):
            self.values[self.select_name] = attributes["value"]
        elif tag == "input" and ("checked" in attributes or attributes.get("type") not in ("radio", "checkbox")):
            self.values[attributes["name"]] = attributes.get("value", "on" if "checked" in attributes else "")


class ImportPage:
    """Uploads `content`, and runs the worker's tasks inline. `html` is the current preview."""

    def __init__(self, tenant, content, name="sites.csv", **fields):
        file = io.BytesIO(content.encode() if isinstance(content, str) else content)
        file.name = name
        self.tenant = tenant
        self.path = tenant.submit_form("import/upload/", file=file, **fields)["HX-Redirect"].split("/", 3)[3]
        self.upload_id = int(self.path.split("/")[1])
        self._load_preview()

    def post_form(self, fields):
        return self.tenant.submit_form(f"{self.path}preview/", **FormFields(self.html).values | fields)

    def change_fields(self, fields):
        self.post_form(fields)
        return self._load_preview()

    def run_import(self):
        assert self.post_form({"start": "1"})["HX-Refresh"] == "true"
        tasks.run_import(self.upload_id)
        return Upload.objects.get(pk=self.upload_id)

    def _load_preview(self):
        tasks.build_preview(self.upload_id)
        self.html = self.tenant.submit_form(f"{self.path}preview/").text
        return self.html
