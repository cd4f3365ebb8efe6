"""What a compiler claims to support, as rules that any model can be held to."""

from opconform.harness.claims.file import read_claims
from opconform.harness.claims.verdicts import Claims, OperatorVerdict

__all__ = ["Claims", "OperatorVerdict", "read_claims"]
