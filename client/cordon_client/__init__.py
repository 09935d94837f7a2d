"""The Python client of Cordon. `Cordon` is blocking and `AsyncCordon` is asynchronous, with the same methods."""

from cordon_client.blocking import Cordon, Lease, Proposal, Queued, Task
from cordon_client.client import AsyncCordon
from cordon_client.errors import (
    BadEvidence,
    BadGrant,
    CordonError,
    Denied,
    Fenced,
    Finished,
    Held,
    Refused,
    Unreachable,
)
from cordon_client.evidence import verify_evidence
from cordon_client.grants import verify_grant
from cordon_client.graph import BeliefChange, Follow, SubjectMatch
from cordon_client.lease import AsyncLease
from cordon_client.proposal import AsyncProposal
from cordon_client.responses import (
    Approval,
    Belief,
    Event,
    Execution,
    Fact,
    Grant,
    Me,
    Memory,
    Playbook,
    PlaybookDraft,
    RecalledItem,
    Receipt,
)
from cordon_client.sender import AsyncQueued
from cordon_client.serialization import Claim
from cordon_client.task import AsyncTask

__all__ = [
    "Approval",
    "AsyncCordon",
    "AsyncLease",
    "AsyncProposal",
    "AsyncQueued",
    "AsyncTask",
    "BadEvidence",
    "BadGrant",
    "Belief",
    "BeliefChange",
    "Claim",
    "Cordon",
    "CordonError",
    "Denied",
    "Event",
    "Execution",
    "Fact",
    "Fenced",
    "Finished",
    "Follow",
    "Grant",
    "Held",
    "Lease",
    "Me",
    "Memory",
    "Playbook",
    "PlaybookDraft",
    "Proposal",
    "Queued",
    "RecalledItem",
    "Receipt",
    "Refused",
    "SubjectMatch",
    "Task",
    "Unreachable",
    "verify_evidence",
    "verify_grant",
]
