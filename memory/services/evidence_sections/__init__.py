"""The parts of an approval's evidence document, which `evidence_documents` assembles."""
