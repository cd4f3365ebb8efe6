"""Asks LiteRT for the shapes of an operator's outputs. It runs in a child, as kernels can abort."""

from ai_edge_litert.interpreter import Interpreter, OpResolverType

Shapes = list[tuple[int, ...]]


def output_shapes(models: list[bytes]) -> Shapes | None:
    """According to the first of `models` that LiteRT accepts."""
    for model in models:
        try:
            interpreter = Interpreter(
                model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
            )
            interpreter.allocate_tensors()
        except (RuntimeError, ValueError):
            continue
        return [tuple(details["shape"].tolist()) for details in interpreter.get_output_details()]
    return None
