"""Run the reader of a compressed format in a child process, with limited memory and time.

A small file can expand to gigabytes, and a native library aborts its process when an allocation fails.
"""

import gc
import os
import pickle
import resource
import subprocess
import sys

from memory.imports.readers.document import Document, FileLimitError, UnreadableFileError
lazy from memory.imports.readers import osm, workbooks, xml_features

MAX_MEMORY_BYTES = 1536 * 1024 * 1024
TIMEOUT_SECONDS = 120

_MEMORY_MESSAGE = (
    f"Reading the file takes more than {MAX_MEMORY_BYTES // 2**20:,} MB of memory. "
    "Delete any stray cell far from the table, or split the file."
)


def read_in_subprocess(reader_name: str, content: bytes) -> Document:
    command = [sys.executable, "-P", "-m", __name__, reader_name]
    # Each thread reserves memory that counts towards the limit.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    try:
        process = subprocess.run(
            command, input=content, capture_output=True, env=environment, timeout=TIMEOUT_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise FileLimitError(f"Reading the file takes more than {TIMEOUT_SECONDS} seconds. Split it.") from None
    if process.returncode:
        if b"memory allocation" in process.stderr or b"MemoryError" in process.stderr:
            raise FileLimitError(_MEMORY_MESSAGE)
        cause = process.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        raise UnreadableFileError(f"is damaged, or not what its name says: {cause or f'status {process.returncode}'}")
    result: Document | Exception = pickle.loads(process.stdout)
    if isinstance(result, Exception):
        raise result
    return result


def _run_reader(reader_name: str, content: bytes) -> Document:
    match reader_name:
        case "xlsx":
            return workbooks.read_xlsx(content)
        case "workbook":
            return workbooks.read_other_workbook(content)
        case "kmz":
            return xml_features.read_kmz(content)
    return osm.read_extract(content, is_pbf=reader_name == "pbf")


def main() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    # A reader creates millions of objects and no cycles worth collecting before the process exits.
    gc.disable()
    result: Document | Exception
    try:
        result = _run_reader(sys.argv[1], sys.stdin.buffer.read())
    except (UnreadableFileError, FileLimitError) as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    main()
