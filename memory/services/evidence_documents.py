"""Issue the signed evidence document of an approval."""

from memory.domain.actions.records import Proposal
from memory.domain.approvals.decisions import list_valid_votes
from memory.domain.approvals.records import Approval
from memory.domain.errors import NotFoundError
from memory.services.caller import Caller
from memory.services.evidence_sections.applied_policy import build_applied_policy
from memory.services.evidence_sections.event_loader import EventLoader, get_text
from memory.services.evidence_sections.event_search import ApprovalEventSearch
from memory.services.evidence_sections.history import ApprovalHistory
from memory.services.evidence_sections.schemas import ApprovalRequest, EvidenceDocument
from memory.services.evidence_sections.signing import sign_document
from memory.services.evidence_sections.snapshots import EvidenceReader
from memory.services.routes import route
from memory.storage.reader import Reader


@route("GET /approvals/{id}/evidence", tag="inbox")
def get_evidence(caller: Caller, approval_id: str) -> EvidenceDocument:
    """Get a signed record of an approval, pending or closed. It verifies offline against /.well-known/jwks.json."""
    reader, approval, proposal = _load_approval(caller, approval_id)
    loader, search = EventLoader(reader.graph), ApprovalEventSearch(reader, approval, proposal)
    events = loader.load_events(search.find_seqs())
    history = ApprovalHistory(loader, approval, events, {vote.by for vote in list_valid_votes(reader, approval)})
    evidence_reader = EvidenceReader(reader, loader, approval, proposal)
    snapshot_seqs = sorted({approval.seq, reader.seq, *(vote.read_seq for vote in history.votes)})
    snapshots = [evidence_reader.build_snapshot(seq) for seq in snapshot_seqs]
    evidence_changes = evidence_reader.list_changes()
    policy = build_applied_policy(caller.graph, approval, proposal)
    loader.include_events([policy.seq, *snapshot_seqs])
    request = ApprovalRequest(
        **loader.get_origin(approval.seq),
        id=approval.id,
        kind=approval.kind,
        subject=approval.subject,
        status=reader.get_approval_status(approval),
        note=get_text(events[0], approval.text),
        quorum=approval.quorum,
        expires_at=approval.expiry,
        proposer=proposal.proposer if proposal else None,
        executor=proposal.executor if proposal else None,
        is_tool_call=bool(proposal and proposal.is_tool_call),
        predicate=approval.predicate,
        value=next((fact.value for fact in snapshots[-1].facts if approval.kind == "promote"), None),
        holder=approval.holder,
        epoch=approval.epoch,
        alias=approval.alias,
    )
    return sign_document(
        tenant=caller.tenant,
        is_exercise=reader.head.exercise_clock is not None,
        seq=reader.seq,
        issued_at=reader.now,
        is_complete=search.is_complete and evidence_reader.is_complete,
        approval=request,
        revisions=history.revisions,
        policy=policy,
        votes=history.votes,
        evidence=snapshots,
        transitions=history.transitions,
        grant=history.grant,
        outcomes=history.outcomes,
        evidence_changes=evidence_changes,
        events=loader.list_references(),
    )


def _load_approval(caller: Caller, approval_id: str) -> tuple[Reader, Approval, Proposal | None]:
    """Return a reader, and the approval and its proposal as of the reader's seq."""
    reader = caller.create_reader()
    approval = reader.get_record(Approval, approval_id)
    if approval is None:
        raise NotFoundError("approval")
    if approval.proposal is None:
        return reader, approval, None
    # Neither record is versioned, so a new reader loads both in the query that pins its seq.
    reader = caller.create_reader()
    reader.prefetch_records([(Approval, approval_id), (Proposal, approval.proposal)])
    return reader, reader.require_record(Approval, approval_id), reader.require_record(Proposal, approval.proposal)
