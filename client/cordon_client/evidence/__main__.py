"""Verify an evidence document offline. The exit status is 0 if it is valid, 1 if not, and 2 for a usage error."""

import argparse
import sys
from pathlib import Path

from cordon_client.errors import BadEvidence
from cordon_client.evidence.verification import verify_event_hashes, verify_evidence


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m cordon_client.evidence", description=__doc__)
    parser.add_argument("file", type=Path, help="the evidence document")
    parser.add_argument("keys", type=Path, help="a copy of the server's /.well-known/jwks.json")
    parser.add_argument("--tenant", help="the slug of the tenant that the document must be of")
    parser.add_argument("--log", type=Path, help="an exported log that must contain the document's events")
    options = parser.parse_args()
    try:
        document = verify_evidence(options.file.read_bytes(), options.keys.read_bytes(), tenant=options.tenant)
        if options.log:
            with options.log.open("rb") as log_lines:
                redacted_count = verify_event_hashes(document, log_lines)
    except OSError as error:
        parser.error(str(error))
    except BadEvidence as error:
        print(f"INVALID: {error}", file=sys.stderr)
        return 1
    approval = document["approval"]
    print(f"Valid: {approval['kind']} {approval['id']} of the tenant {document['tenant']} is {approval['status']}.")
    print(
        f"Issued at {document['issued_at']}, after event {document['seq']}, by the key {document['signature']['kid']}."
    )
    if options.log:
        print(f"All {len(document['events'])} events match the log.")
        if redacted_count:
            print(f"The log marks {redacted_count} of their texts as redacted. Those were not checked.")
    if document["is_exercise"]:
        print("The tenant is an exercise.")
    if not document["is_complete"]:
        print("The document reached a size or search limit, and may omit facts or events.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
