"""Why a program gives no outputs."""


class Stop(Exception):
    def at(self, place: object) -> "Stop":
        """The same error, with the operation that met it."""
        return type(self)(f"{place}: {self}")


class Fault(Stop):
    """The program is illegal."""


class Unknown(Stop):
    """The model does not know what the hardware would do, or cannot hold the program."""


class WrongNpu(Stop):
    """The program was compiled for another NPU."""
