"""One elementwise operation to a driver payload, through Vela's public API. It runs in Vela's process."""

from typing import Any

_CONSTANTS, _SCRATCH, _SHRAM = 0, 1, 0x103
_TABLE_SLOT_BYTES = 256


def lower(request: dict[str, Any]) -> bytes | None:
    """`request` comes from `npu_operation.lowering_request`. None if this Vela has no such API."""
    try:
        from ethosu.vela import api

        accelerator = api.NpuAccelerator[request["accelerator"]]
        generate, wrap = api.npu_generate_register_command_stream, api.npu_create_driver_payload
    except (ImportError, AttributeError, KeyError):
        return None

    operation = api.NpuElementWiseOperation(api.NpuElementWiseOp[request["operation"]])
    operation.ifm, operation.ifm2, operation.ofm = (_feature_map(api, **fields) for fields in request["maps"])
    operation.ifm2_scalar = request["scalar"]
    operation.reversed_operands = request["reversed"]
    operation.rounding_mode = api.NpuRoundingMode[request["rounding"]]
    operation.rescale = request["rescale"]
    transfers = []
    if request["clip"]:
        operation.activation = api.NpuActivation(api.NpuActivationOp.NONE_OR_RELU)
        operation.activation.min, operation.activation.max = request["clip"]
    if size := request["table_bytes"]:
        operation.activation = api.NpuActivation(api.NpuActivationOp.TABLE_LOOKUP)
        operation.activation.lookup_table_index = slot = request["table_slot"]
        table = api.NpuAddressRange(_SHRAM, request["table_base"] + slot * _TABLE_SLOT_BYTES, size)
        transfers.append(api.NpuDmaOperation(api.NpuAddressRange(_CONSTANTS, 0, size), table))
    blocks = api.npu_find_block_configs(operation, accelerator)
    operation.block_config = blocks[-1 if request["largest_block"] else 0]
    return bytes(wrap(generate([*transfers, operation], accelerator), accelerator))


def _feature_map(
    api: Any,
    dtype: str,
    shape: tuple[int, int, int],
    layout: str,
    address: int,
    scale: float | None,
    zero: int,
) -> Any:
    height, width, _ = shape
    feature_map = api.NpuFeatureMap()
    feature_map.data_type = api.NpuDataType[dtype.upper()]
    feature_map.shape = api.NpuShape3D(*shape)
    feature_map.layout = api.NpuLayout[layout]
    feature_map.region = _SCRATCH
    feature_map.tiles = api.NpuTileBox(height, 0, width, [address, 0, 0, 0])
    feature_map.quantization = api.NpuQuantization(scale, zero)
    return feature_map
