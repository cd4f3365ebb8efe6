"""A functional model of the Ethos-U55 and Ethos-U65, which executes the compiler's command stream."""

from opconform.targets.sim.listing import list_operations
from opconform.targets.sim.payload import compiled_npu
from opconform.targets.sim.sizes import config_word
from opconform.targets.sim.target import Sim
from opconform.targets.sim.worker import run_stream

__all__ = ["Sim", "compiled_npu", "config_word", "list_operations", "run_stream"]
