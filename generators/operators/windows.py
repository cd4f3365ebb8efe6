"""What convolutions and pools share: a window that slides over height and width."""

from typing import Any

from opconform.generators.axes import Axis, Values, count, dimension, ranks
from opconform.generators.declaration import Params
from opconform.generators.operators.limits import each

FEATURE_MAP = (
    ranks(4),
    dimension("height", (6, 1, 2, 5, 9, 12)),
    dimension("width", (8, 1, 2, 3, 7, 12, 17)),
    dimension("depth", (8, 1, 2, 3, 7, 9, 15, 16, 17, 31, 32, 33)),
)
PADDING = Axis("padding", ("SAME", "VALID"))
STRIDES = (count("stride_h", (1, 2, 3), unusual=(4,)), count("stride_w", (1, 2, 3), unusual=(4, 5, 6, 9)))

WIDE_STRIDES: list[Values] = [
    *each({"width": 24}, stride_w=(3, 4, 5, 6, 8), padding=("SAME", "VALID")),
    *each({"width": 10, "depth": 1, "stride_w": 4}, padding=("SAME", "VALID")),
    *each({"height": 12}, stride_h=(3, 4), padding=("SAME", "VALID")),
    # A stride is never taken when one window is all there is.
    *each({"height": 4, "kernel_h": 4, "stride_h": 4}, padding=("SAME", "VALID")),
    *[
        {"padding": "VALID"}
        | dict.fromkeys(("height", "kernel_h", "stride_h", "width", "kernel_w", "stride_w"), n)
        for n in (3, 4, 7)
    ],
]


def span(kernel: int, dilation: int) -> int:
    return (kernel - 1) * dilation + 1


def window_positions(size: int, reach: int, stride: int, padding: str) -> int:
    return -(-(size if padding == "SAME" else size - reach + 1) // stride)


def snug(kernel_h: int, kernel_w: int, **values: Any) -> Values:
    """A large kernel on an input that barely holds it, which keeps the case cheap."""
    height, width = span(kernel_h, values.get("dilation_h", 1)), span(kernel_w, values.get("dilation_w", 1))
    sizes = {"kernel_h": kernel_h, "kernel_w": kernel_w, "height": height + 1, "width": width + 1, "depth": 2}
    return sizes | {"padding": "VALID"} | values


def window_options(p: Params) -> dict[str, Any]:
    return {
        "padding": p.padding,
        "stride_h": p.stride_h,
        "stride_w": p.stride_w,
        "fused_activation_function": p.activation,
    }
