"""A test client for the REST API, and helpers that check its responses."""

from secrets import token_hex

import httpx


class ApiClient(httpx.Client):
    def __init__(self, url, token):
        super().__init__(
            base_url=f"{url}/api/v1", headers={"Authorization": f"Bearer {token}"}, timeout=120, verify=False
        )
        self.token = token

    def post_json(self, path, /, **body):
        return assert_ok(self.post(path, json=body))

    def get_json(self, path, /, **query):
        return assert_ok(self.get(path, params=query))

    def list_items(self, path, /, **query):
        """Return the items of every page of the list endpoint at `path`."""
        items, page = [], {"next": 0}
        while page["next"] is not None:
            page = self.get_json(path, **{"limit": 1000} | query | {"cursor": page["next"]})
            items += page["items"]
        return items

    def acquire_lease(self, subject, **fields):
        """Acquire a lease on `subject` and return its epoch."""
        return self.post_json("/leases", subject=subject, **fields)["epoch"]

    def send_report(self, subject, claims, **fields):
        if isinstance(claims, dict):
            claims = [{"predicate": predicate, "value": value} for predicate, value in claims.items()]
        return self.post_json("/reports", **{"id": token_hex(8)} | fields, subject=subject, claims=claims)

    def send_claim(self, subject, predicate, value, *, cites=(), hedged=False, **fields):
        """Send a report with one claim, and return the resulting fact."""
        cited_ids = [fact["id"] for fact in cites]
        claim = {"predicate": predicate, "value": value, "derived_from": cited_ids, "hedged": hedged}
        return self.send_report(subject, [claim], **fields)["facts"][0]

    def retract_fact(self, fact):
        return self.post(f"/facts/{fact['id']}/retract", json={"reason": "A mistake."})

    def reverse_approval(self, approval):
        return self.post(f"/approvals/{approval['id']}/reverse", json={"reason": "A mistake."})

    def decide_approval(self, approval, decision="approve", **fields):
        body = {"decision": decision, "version": approval["version"], **fields}
        return self.post(f"/approvals/{approval['id']}/decision", json=body)


def assert_ok(response):
    """Assert that `response` has status 200, and return its JSON body."""
    assert response.status_code == 200, response.text
    return response.json()


def build_report(number: int) -> dict[str, object]:
    return {"id": str(number), "subject": f"s{number % 7}", "claims": [{"predicate": "n", "value": number}]}


def parse_error(response):
    """Assert that `response` is a problem document, and return its (HTTP status, error code)."""
    assert response.headers["Content-Type"] == "application/problem+json", response.text
    return response.status_code, response.json()["code"]


def get_status_and_reason(fact):
    return fact["status"], fact["reason"]
