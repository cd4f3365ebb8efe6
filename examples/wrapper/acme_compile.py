"""A made-up vendor's wrapper around Vela: acme_compile.py MODEL OUTPUT [VELA'S ARGUMENTS]"""

import shutil
import sys
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema
from ethosu.vela import vela

if sys.argv[1:] == ["--version"]:
    print("acme 1.4")
    sys.exit()

model, output, *arguments = sys.argv[1:]
tensors = schema.ModelT.InitFromPackedBuf(Path(model).read_bytes()).subgraphs[0].tensors
if any(tensor.type == schema.TensorType.UINT8 for tensor in tensors):
    sys.exit("acme: uint8 is not supported")
if status := vela.main([model, "--output-dir", "work", *arguments]):
    sys.exit(status)
shutil.move(Path("work", f"{Path(model).stem}_vela.tflite"), output)
