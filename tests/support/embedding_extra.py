"""Install the `embeddings` extra beside the virtual environment. It is several gigabytes, and few tests need it."""

import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from tests.support.instance import ROOT

MINILM = "sentence-transformers:sentence-transformers/all-MiniLM-L6-v2"


def install_embedding_extra() -> dict[str, str]:
    """Return the environment variables with which a Cordon instance uses all-MiniLM-L6-v2."""
    directory = Path(sys.prefix) / "embeddings"
    options = ["--quiet", "--python", sys.executable, "--target", str(directory), "--require-hashes"]
    subprocess.run([find_uv_bin(), "pip", "install", *options, "-r", ROOT / "requirements-embeddings.txt"], check=True)
    return {"PYTHONPATH": str(directory), "CORDON_EMBEDDING_MODEL": MINILM}
