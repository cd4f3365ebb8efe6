"""Names and option tables of the TFLite schema, taken from LiteRT's generated classes."""

import re
from functools import cache, lru_cache
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as generated

from opconform.harness.tflite.flatbuffer import Piece, Table, piece


def _members(enumeration: type) -> dict[str, int]:
    return {name: code for name, code in vars(enumeration).items() if not name.startswith("_")}


def _inverse(members: dict[str, int]) -> dict[int, str]:
    return {code: name for name, code in members.items()}


BUILTIN_CODES = _members(generated.BuiltinOperator)
BUILTIN_NAMES = _inverse(BUILTIN_CODES)
TYPE_CODES = {name.lower(): code for name, code in _members(generated.TensorType).items()}
TYPE_NAMES = _inverse(TYPE_CODES)

_TABLE_CODES = _members(generated.BuiltinOptions)
_TABLE_NAMES = _inverse(_TABLE_CODES)
_TABLES_BY_OPERATOR = {name.lower().removesuffix("options"): name for name in _TABLE_CODES}
_SHARED_TABLES = {
    "Pool2DOptions": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "ReducerOptions": "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
    "MaximumMinimumOptions": "MAXIMUM MINIMUM",
    "L2NormOptions": "L2_NORMALIZATION",
    "SequenceRNNOptions": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "RandomOptions": "RANDOM_STANDARD_NORMAL RANDOM_UNIFORM MULTINOMIAL",
    "Conv3DOptions": "CONV_3D_TRANSPOSE",
}
ENUMERATIONS = {
    "padding": _members(generated.Padding),
    "fused_activation_function": _members(generated.ActivationFunctionType),
    "weights_format": _members(generated.FullyConnectedOptionsWeightsFormat),
    "mode": _members(generated.MirrorPadMode),
    **dict.fromkeys(
        ("quantized_bias_type", "output_type", "out_type", "in_data_type", "out_data_type"), TYPE_CODES
    ),
}
_ENUMERATION_NAMES = {option: _inverse(members) for option, members in ENUMERATIONS.items()}


@cache
def options_table(operator: str) -> int:
    """The code of the option table that belongs to a builtin; 0 where it has none."""
    for name, operators in _SHARED_TABLES.items():
        if operator in operators.split():
            return _TABLE_CODES[name]
    return _TABLE_CODES[_TABLES_BY_OPERATOR.get(operator.replace("_", "").lower(), "NONE")]


def _blank(table: int) -> Any:
    return getattr(generated, _TABLE_NAMES[table] + "T")()


@cache
def _attributes(table: int) -> dict[str, str]:
    """The generated class's attribute for each option."""
    names = vars(_blank(table))
    return {re.sub("(?=[A-Z])", "_", name).lower(): name for name in names}


def option_defaults() -> dict[str, Any]:
    """Every option of every builtin, with its value when left out."""
    blanks = {table: _blank(table) for table in _TABLE_NAMES if table}
    return {
        option: getattr(blank, attribute)
        for table, blank in blanks.items()
        for option, attribute in _attributes(table).items()
    }


def read_options(table: int, source: Table) -> dict[str, Any]:
    if _has_only_scalars(table):
        return _unpacked_scalars(table, *source.alone()).copy()
    return _unpacked_options(table, source.buffer, source.position)


@cache
def _has_only_scalars(table: int) -> bool:
    return None not in vars(_blank(table)).values()


def _unpacked_options(table: int, buffer: bytes, position: int) -> dict[str, Any]:
    source = _blank(table).InitFromBuf(buffer, position)
    options = {}
    for option, attribute in _attributes(table).items():
        value = getattr(source, attribute)
        if isinstance(value, np.ndarray):
            value = value.tolist()
        elif isinstance(value, bytes):
            value = value.decode(errors="replace")
        elif option in _ENUMERATION_NAMES:
            value = _ENUMERATION_NAMES[option].get(value, value)
        options[option] = value
    return options


_unpacked_scalars = lru_cache(maxsize=4096)(_unpacked_options)


def write_options(table: int, options: dict[str, Any]) -> Piece:
    hashable = [(key, tuple(value) if isinstance(value, list) else value) for key, value in options.items()]
    return _packed_options(table, tuple(hashable))


@lru_cache(maxsize=4096)
def _packed_options(table: int, options: tuple[tuple[str, Any], ...]) -> Piece:
    source = _blank(table)
    for option, value in options:
        coded = ENUMERATIONS[option][value] if option in ENUMERATIONS and isinstance(value, str) else value
        setattr(source, _attributes(table)[option], coded)
    builder = flatbuffers.Builder(128)
    builder.Finish(source.Pack(builder))
    content = bytes(builder.Output())
    return piece(content, int.from_bytes(content[:4], "little"))
