"""Checks an uploaded file for the service, as a process of its own with limits on memory and disk.

The argument is a folder that holds the file `upload`. The task comes on standard input and the result goes to
standard output, both pickled.
"""

import os
import pickle
import sys
import tempfile
from pathlib import Path

from sensorday.core.errors import SensordayError
from sensorday.imports.model import ImportPlan
from sensorday.imports.run.plan import check_file
from sensorday.imports.text.file import TextFile

_MAX_MEMORY_BYTES = 2**30
_MAX_FILE_BYTES = 2**28


def main(folder: Path) -> None:
    if sys.platform == "linux":
        import resource

        os.nice(10)
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Each of numpy's threads reserves memory.
        resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_FSIZE, (_MAX_FILE_BYTES, _MAX_FILE_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    tempfile.tempdir = str(folder)
    name, options, facts = pickle.load(sys.stdin.buffer)
    result: ImportPlan | SensordayError
    try:
        file = TextFile(folder / "upload", options.encoding, options.sheet, name)
        result = check_file(file, options, lambda _: facts, folder / "batches")
    except SensordayError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
