"""Why a program gives no outputs."""

from opconform.harness.interfaces import Cause


class Stop(Exception):
    cause: Cause

    def at(self, place: object) -> "Stop":
        """The same error, with the operation that met it."""
        return type(self)(f"{place}: {self}")


class Fault(Stop):
    """The program is illegal."""

    cause = Cause.PROGRAM_BROKE


class ReadsJunk(Fault):
    """A kernel's input has bytes that were never written, which is harmless if no output depends on them."""


class Unknown(Stop):
    """The model does not know what the hardware would do, or cannot hold the program."""

    cause = Cause.CANNOT_TELL


class KernelRefused(Stop):
    """No reference runs one of the CPU's operators."""

    cause = Cause.KERNEL_REFUSED


class WrongNpu(Stop):
    """The program was compiled for another NPU."""

    cause = Cause.BENCH_BROKE
