"""Registering agents, setting trust, and resolving and authorizing the source that acts."""

from memory.domain.errors import ConflictError, ForbiddenError, InvalidInputError
from memory.domain.sources.records import Source
from memory.domain.tenants.changes import AgentRegistered, TrustSet
from memory.domain.transaction import Transaction


def register_agent(transaction: Transaction, name: str, role: str) -> Source:
    policy = transaction.snapshot.policy
    role_policy = policy.get_role_policy(role)
    if role_policy is None:
        raise InvalidInputError({"role": f"the policy's roles are: {', '.join(policy.roles)}"})
    existing = transaction.snapshot.get_record(Source, name) or Source(name)
    if existing.kind != "feed":
        raise ConflictError(
            "exists", f"{name} is already the name of {'an agent' if existing.role else 'a person or an import'}."
        )
    transaction.record_change(
        AgentRegistered(name, role, role_policy.trust if existing.trust is None else existing.trust)
    )
    return transaction.snapshot.require_record(Source, name)


def set_trust(transaction: Transaction, name: str, trust: float) -> Source:
    transaction.require_person()
    transaction.record_change(TrustSet(name, trust))
    return transaction.snapshot.require_record(Source, name)


def resolve_acting_agent(transaction: Transaction, agent_name: str | None, field: str) -> Source:
    """Return the calling agent or, for any other actor, the agent `agent_name`. Errors name the input `field`."""
    if transaction.actor.kind != "agent":
        return require_agent(transaction, agent_name, field)
    if agent_name not in (None, transaction.actor.name):
        raise ForbiddenError("forbidden", f"Only a coordinator may name another agent in `{field}`.")
    agent = transaction.snapshot.get_record(Source, transaction.actor.name)
    if agent is None or agent.kind != "agent":
        raise ForbiddenError("forbidden", f"{transaction.actor.name} is not an agent of this tenant.")
    return agent


def resolve_acting_person(transaction: Transaction) -> Source:
    name = transaction.require_person()
    person = transaction.snapshot.get_record(Source, name) or Source(name)
    if person.kind in ("agent", "import"):
        raise ConflictError(
            "name_taken", f"An {person.kind} is also called {name}, so its facts could not be told from yours."
        )
    return person


def require_unrevoked_source(source: Source) -> Source:
    if source.revocation:
        raise build_revoked_error(source)
    return source


def require_active_source(source: Source) -> Source:
    """Return `source`, or raise if it is revoked or paused.

    Commands that start or change work require this. A paused agent may still report, check in and release a lease.
    """
    if error := find_source_restriction(source):
        raise error
    return source


def find_source_restriction(source: Source) -> ForbiddenError | None:
    if source.revocation:
        return build_revoked_error(source)
    return ForbiddenError("paused", f"{source.paused.by} has paused {source.name}.") if source.paused else None


def build_revoked_error(source: Source) -> ForbiddenError:
    consequence = "can only report" if source.kind == "agent" else "a retraction of theirs would not count"
    return ForbiddenError("revoked", f"{source.name} has been revoked as a source, and {consequence}.")


def require_agent(transaction: Transaction, name: str | None, field: str) -> Source:
    if name is None:
        raise InvalidInputError({field: "a person must name the agent"})
    agent = transaction.snapshot.get_record(Source, name)
    if agent is None or agent.kind != "agent":
        raise InvalidInputError({field: f"there is no agent called {name}"})
    return agent
