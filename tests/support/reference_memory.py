"""A reference model of fact status and belief, recomputed on every query. It imports nothing from Cordon."""

from dataclasses import dataclass, field


@dataclass
class Claim:
    id: str
    subject: str
    predicate: str
    value: object
    writer: str
    source: str
    received: int
    effective: int
    initial_status: str
    cites: list[Claim]
    rank: tuple
    verdict: str | None = None
    retractions: list[tuple[str, int]] = field(default_factory=list)


class ReferenceMemory:
    """All received claims. `revocations` maps each revoked source to the time from which it is revoked."""

    def __init__(self, predicates, multivalued_predicate, trusted_sources):
        self.predicates, self.trusted_sources = predicates, trusted_sources
        self.multivalued_predicates = {multivalued_predicate}
        self.claims, self.revocations, self.merge_targets, self.step = [], {}, {}, 0

    def receive_claims(self, ids, subject, claims, writer, source, observed_at, now):
        self.step += 1
        effective, new_claims = min(now, now if observed_at is None else observed_at), []
        for id_, (predicate, value, hedged, cites) in zip(ids, claims, strict=True):
            needs_quarantine = hedged or source not in self.trusted_sources or not all(map(self.is_eligible, cites))
            initial_status = (
                "refused" if predicate not in self.predicates else "quarantined" if needs_quarantine else "admitted"
            )
            rank = (effective, self.step, len(self.claims) + len(new_claims))
            new_claims.append(
                Claim(id_, subject, predicate, value, writer, source, now, effective, initial_status, cites, rank)
            )
        self.claims += new_claims

    def decide_approval(self, ids, verdict):
        self.step += 1
        decided_claims = [claim for claim in self.claims if claim.id in ids and self.get_status(claim) == "quarantined"]
        top_claim = self.find_top_claim(decided_claims[0])
        for claim in decided_claims:
            claim.verdict = verdict
            claim.rank = (max(claim.effective, top_claim.rank[0] if top_claim else 0), self.step, claim.rank[2])

    def revoke_source(self, name, since):
        self.revocations[name] = min(since or 0, self.revocations.get(name, float("inf")))

    def is_revoked_at(self, name, time):
        return name in self.revocations and time >= self.revocations[name]

    def is_revoked(self, claim):
        is_directly_revoked = self.is_revoked_at(claim.writer, claim.received) or self.is_revoked_at(
            claim.source, claim.received
        )
        return is_directly_revoked or any(map(self.is_revoked, claim.cites))

    def get_ineligible_status(self, claim):
        """Return the status that keeps `claim` from being believed, or None if it is eligible."""
        if self.is_revoked(claim):
            return "revoked"
        if claim.initial_status == "refused":
            return "refused"
        if any(not self.is_revoked_at(name, time) for name, time in claim.retractions):
            return "retracted"
        if claim.verdict == "reject":
            return "rejected"
        return "quarantined" if claim.initial_status == "quarantined" and not claim.verdict else None

    def is_eligible(self, claim):
        return self.get_ineligible_status(claim) is None

    def get_topic(self, claim):
        return self.merge_targets.get(claim.subject, claim.subject), claim.predicate

    def are_competing(self, first, second):
        """Return whether two claims compete for the same belief."""
        return self.get_topic(first) == self.get_topic(second) and (
            first.predicate not in self.multivalued_predicates or first.value == second.value
        )

    def find_top_claim(self, claim, valid_at=float("inf")):
        candidates = [
            c for c in self.claims if self.are_competing(c, claim) and c.effective <= valid_at and self.is_eligible(c)
        ]
        return max(candidates, key=lambda c: c.rank, default=None)

    def get_status(self, claim):
        return self.get_ineligible_status(claim) or (
            "active" if self.find_top_claim(claim).value == claim.value else "superseded"
        )

    def is_stale(self, claim):
        premises = [
            cited
            for cited in claim.cites
            if claim.predicate in self.multivalued_predicates or not self.are_competing(cited, claim)
        ]
        return any(self.get_status(cited) != "active" or self.is_stale(cited) for cited in premises)

    def list_facts(self):
        return [(claim.id, self.get_status(claim), self.is_stale(claim)) for claim in self.claims]

    def list_beliefs(self, valid_at=float("inf")):
        beliefs = set()
        for top_claim in filter(None, (self.find_top_claim(claim, valid_at) for claim in self.claims)):
            supporting_claims = [
                c
                for c in self.claims
                if self.are_competing(c, top_claim) and c.value == top_claim.value and self.is_eligible(c)
            ]
            stale = all(self.is_stale(claim) for claim in supporting_claims if claim.effective <= valid_at)
            beliefs.add((*self.get_topic(top_claim), top_claim.value, top_claim.id, stale))
        return sorted(beliefs)
