"""Reading and writing .tflite files without TensorFlow."""

from opconform.harness.tflite.reader import ModelError, load_model, read_model, read_subgraphs
from opconform.harness.tflite.schema import BUILTIN_CODES
from opconform.harness.tflite.writer import write_model

__all__ = ["BUILTIN_CODES", "ModelError", "load_model", "read_model", "read_subgraphs", "write_model"]
