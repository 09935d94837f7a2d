"""Describe the caller to itself: its identity, role, lease terms and writable predicates."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from memory.domain.predicate_policy import PredicatePolicy
from memory.domain.roster.records import RollCall
from memory.domain.sources.records import Source
from memory.services.caller import Caller, Role
from memory.services.routes import route
from memory.services.schemas import OutputTime


class PredicateView(BaseModel):
    name: str = Field(description="A * at the end stands for any text.")
    label: str
    type: str
    choices: list[Any]
    min: float | None
    max: float | None
    many: bool = Field(description="Values add up, rather than replace each other.")
    guarded: bool = Field(description="Only the subject's lead may write it, giving the lease's epoch.")
    review: bool = Field(description="A new value waits for a person.")
    critical: bool = Field(description="A value may wake a person.")
    writable: bool = Field(description="The caller's role may write it.")


class LeaseTerms(BaseModel):
    on_silence: Literal["ask", "expire"]
    amber_seconds: float
    red_seconds: float
    self_assign: bool


class Me(BaseModel):
    tenant: str
    name: str
    kind: Role
    role: str | None = Field(description="An agent's role in the policy.")
    revoked: bool
    paused: bool
    roll_call: bool = Field(description="One has been called, and the caller has not been heard since.")
    time_zone: str
    form: list[str] = Field(description="The predicates that a report form asks for.")
    seq: int
    version: int = Field(description="What a decision on anything read from now on can send as its `version`.")
    now: OutputTime
    lease_terms: LeaseTerms
    predicates: list[PredicateView]


@route("GET /me", tag="setup", operation_id="me")
def get_caller_profile(caller: Caller) -> Me:
    """Get the token's holder and what the policy permits it to write."""
    reader = caller.create_reader()
    source, policy = reader.get_record(Source, caller.name) or Source(caller.name), reader.policy
    role = source.role if caller.role == "agent" else None

    def can_write(rule: PredicatePolicy) -> bool:
        return caller.is_coordinator or (role is not None and (rule.writers is None or role in rule.writers))

    return Me(
        tenant=caller.tenant,
        name=caller.name,
        kind=caller.role,
        role=role,
        revoked=source.revocation is not None,
        paused=source.paused is not None,
        roll_call=bool((roll_call := reader.get_record(RollCall)) and (source.last_contact_at or 0) < roll_call.at),
        time_zone=str(policy.time_zone),
        form=list(policy.form_fields),
        seq=reader.seq,
        version=reader.version,
        now=reader.now,
        lease_terms=LeaseTerms.model_validate(dict(policy.leases) | {"amber_seconds": policy.leases.amber_ms / 1000}),
        predicates=[
            PredicateView.model_validate(
                dict(rule) | {"name": name, "label": policy.get_label(name), "writable": can_write(rule)}
            )
            for name, rule in (policy.predicates | policy.form_fields).items()
        ],
    )
