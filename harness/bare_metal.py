"""The kind of artifact that is native code for a Cortex-M55 with no operating system.

It holds C sources, headers and objects that together define `opconform_infer`, as declared in the
runner's header `opconform_runner.h`. The target compiles them, links them with newlib and runs them.
"""

import io
import zipfile
from collections.abc import Mapping

BARE_METAL = "cortex-m55"


def pack_files(files: Mapping[str, bytes]) -> bytes:
    """An artifact's data: a zip archive, which has the same bytes for the same files."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name])
    return data.getvalue()
