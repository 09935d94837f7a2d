"""Create a tenant's graph, and read or set its policy."""

from importlib.resources import files

from pydantic import BaseModel, Field

from memory.domain.policy import parse_policy
from memory.domain.records import PolicyRecord
from memory.domain.tenants import rules as tenant_rules
from memory.services.caller import ADMINS, Caller
from memory.services.routes import route
from memory.services.schemas import InputSchema, UnsignedInt, Written
from memory.storage import engine
from memory.storage.commit import create_graph

# Each name with its description. The New tenant form selects the first.
BUILT_IN_POLICIES = {
    "agents": "Software agents: gate their tool calls, share what they know, and queue their work.",
    "rescue": "Search and rescue: teams, worksites and a radio log.",
    "incident": "Incident response: each role writes only its own part of the picture.",
    "compliance": "Compliance: auditors raise findings, and engineers fix them with approval.",
    "open": "A blank start: any role may write any predicate.",
}
MAX_POLICY_LENGTH = 200_000


class PolicyIn(InputSchema):
    toml: str = Field(max_length=MAX_POLICY_LENGTH)
    version: UnsignedInt | None = Field(
        default=None, description="The `version` of the policy that this is to replace."
    )


class PolicyView(BaseModel):
    toml: str
    seq: int = Field(description="The seq of the event that set the policy.")
    version: int


def read_built_in_policy(name: str) -> str:
    return (files("memory") / "policies" / f"{name}.toml").read_text(encoding="utf-8")


def create_tenant_graph(caller: Caller, policy: PolicyIn, clock: int | None = None) -> None:
    """Create the caller's graph. If `clock` is set, the tenant is an exercise that starts at that time."""
    caller.require_role(ADMINS)
    parse_policy(policy.toml)
    create_graph(engine.Graph(caller.graph))
    caller.commit(tenant_rules.open_tenant, policy.toml, clock)


@route("GET /policy", tag="setup")
def get_policy(caller: Caller) -> PolicyView:
    policy_record = (reader := caller.create_reader()).require_record(PolicyRecord)
    return PolicyView(
        toml=policy_record.toml, seq=policy_record.seqs[-1], version=reader.head.get_version(policy_record.seqs[-1])
    )


@route("PUT /policy", tag="setup")
def set_policy(caller: Caller, policy: PolicyIn) -> Written:
    """Replace the policy, as an admin. 409 `policy_conflict` names the stored facts that are incompatible."""
    caller.require_role(ADMINS)
    return Written.from_result(caller.commit(tenant_rules.set_policy, policy.toml, policy.version))
