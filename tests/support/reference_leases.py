"""A reference model of leases and handovers, as documented. It imports nothing from Cordon. Times are in minutes.

A comment that begins "Unspecified" marks a case that the docs leave open, where the model follows the server.
"""

from collections import Counter
from dataclasses import dataclass, field

AMBER_MINUTES, RED_MINUTES = 3, 6


class RefusedError(Exception):
    """A refused operation. `args` holds every applicable error code, since the docs rarely define a precedence."""


@dataclass(eq=False)
class Lease:
    subject: str
    holder: str
    role: str
    last_contact: int
    # Copied from the server, since the docs only require that a lead's epoch exceeds all earlier ones.
    epoch: int | None
    rest_until: int = 0
    rest_from: int = 0
    declared_rests: set = field(default_factory=set)
    is_acknowledged: bool = True
    was_red: bool = False
    suppressed_until: int = 0
    claims: list = field(default_factory=list)


@dataclass(eq=False)
class Offer:
    lease: Lease
    recipient: str
    packet: dict
    id: str | None = None
    granted_lease: Lease | None = None


class ReferenceLeases:
    """Lease state. `outcome_counts` measures coverage: a refusal counts only when its code is the sole reason."""

    def __init__(self, on_silence):
        self.on_silence, self.now, self.outcome_counts = on_silence, 0, Counter()
        self.leases, self.offers, self.revoked_agents = [], [], set()

    def count_outcome(self, outcome):
        self.outcome_counts[outcome] += 1

    def raise_if_refused(self, operation, **reasons):
        """Raise RefusedError with the error codes in `reasons` whose values are truthy, if there are any."""
        codes = [code for code, applies in reasons.items() if applies]
        if len(codes) == 1:
            self.count_outcome(f"{operation}:{codes[0]}")
        if codes:
            raise RefusedError(*codes)

    def find_lead_lease(self, subject):
        return next((lease for lease in self.leases if (lease.subject, lease.role) == (subject, "lead")), None)

    def find_lease(self, agent, subject):
        return next((lease for lease in self.leases if (lease.subject, lease.holder) == (subject, agent)), None)

    def find_lease_at_epoch(self, agent, subject, epoch):
        lease = self.find_lease(agent, subject)
        return lease if lease and lease.epoch == epoch else None

    def find_lead_lease_at_epoch(self, agent, subject, epoch):
        lease = self.find_lease_at_epoch(agent, subject, epoch)
        return lease if lease and lease.role == "lead" else None

    def get_welfare(self, lease):
        silent_minutes = self.now - max(lease.last_contact, lease.rest_until)
        return "red" if silent_minutes >= RED_MINUTES else "amber" if silent_minutes >= AMBER_MINUTES else "green"

    def grant_lease(self, agent, subject, role="lead"):
        self.leases.append(Lease(subject, agent, role, self.now, None if role == "lead" else 0))
        return self.leases[-1]

    def end_lease(self, lease, cause):
        self.count_outcome(f"lease:{cause}")
        self.leases.remove(lease)

    def acquire_lease(self, agent, subject, role, is_finished, reopen):
        self.raise_if_refused("agent", revoked=agent in self.revoked_agents)
        if existing_lease := self.find_lease(agent, subject):
            self.count_outcome("take:again")
            return existing_lease
        self.raise_if_refused(
            "take", held=role == "lead" and self.find_lead_lease(subject), finished=is_finished and not reopen
        )
        self.count_outcome("take:reopened" if is_finished else f"take:{role}")
        return self.grant_lease(agent, subject, role)

    def check_in(self, agent, subject, epoch, age=0, rest=0, automatic=False):
        self.raise_if_refused("agent", revoked=agent in self.revoked_agents)
        lease = self.find_lease_at_epoch(agent, subject, epoch)
        self.raise_if_refused("check_in", fenced=not lease)
        if automatic and self.on_silence == "ask":
            return self.count_outcome("check_in:no_contact")
        observed_at = self.now - age
        if rest and (observed_at + rest, age) in lease.declared_rests:
            return self.count_outcome("check_in:repeated_rest")
        # Unspecified: a check-in dated exactly at the last contact is also ignored, unless it declares a rest.
        if (
            age
            and lease.is_acknowledged
            and (observed_at < lease.last_contact or (observed_at == lease.last_contact and not rest))
        ):
            return self.count_outcome("check_in:older")
        self.count_outcome("check_in:rest" if rest else "check_in:contact")
        lease.last_contact, lease.is_acknowledged = max(lease.last_contact, observed_at), True
        if not automatic:
            lease.rest_from, lease.rest_until = lease.last_contact, observed_at + rest if rest else 0
        if rest:
            lease.declared_rests.add((observed_at + rest, age))

    def record_report_contact(self, lease, effective):
        if lease.rest_from <= effective < lease.rest_until:
            self.count_outcome("report:ends_rest")
            lease.rest_until = 0
        if effective > lease.last_contact:
            lease.last_contact, lease.is_acknowledged = effective, True

    def release_lease(self, agent, subject, epoch):
        self.raise_if_refused("agent", revoked=agent in self.revoked_agents)
        lease = self.find_lease_at_epoch(agent, subject, epoch)
        self.raise_if_refused("release", fenced=not lease)
        self.end_lease(lease, "released")

    def advance_clock(self):
        self.now += 1
        self.expire_leases()

    def expire_leases(self):
        for lease in list(self.leases):
            if self.get_welfare(lease) == "red" and self.on_silence == "expire":
                self.end_lease(lease, "expired")
            else:
                self.count_outcome(f"lease:{self.get_welfare(lease)}")

    def offer_handover(self, agent, subject, epoch, recipient, packet):
        self.raise_if_refused("agent", revoked=agent in self.revoked_agents)
        lease = self.find_lead_lease_at_epoch(agent, subject, epoch)
        self.raise_if_refused("offer", fenced=not lease)
        self.count_outcome("offer:made")
        self.offers.append(Offer(lease, recipient, packet))
        return self.offers[-1]

    def is_offer_open(self, offer):
        return (
            offer.lease in self.leases
            and offer is [candidate for candidate in self.offers if candidate.lease is offer.lease][-1]
        )

    def read_back(self, agent, offer, is_corrupted, current_packet):
        self.raise_if_refused("agent", revoked=agent in self.revoked_agents)
        # Unspecified: a retry returns the original lease, even after that lease has ended.
        if agent == offer.recipient and offer.granted_lease:
            self.count_outcome("read_back:again")
            return offer.granted_lease
        self.raise_if_refused("read_back", forbidden=agent != offer.recipient, closed=not self.is_offer_open(offer))
        self.raise_if_refused("read_back", mismatch=is_corrupted, changed=current_packet != offer.packet)
        self.end_lease(offer.lease, "handed_over")
        offer.granted_lease = self.grant_lease(agent, offer.lease.subject)
        return offer.granted_lease
