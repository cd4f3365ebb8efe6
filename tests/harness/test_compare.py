from opconform.harness.compare import compare
from opconform.harness.graph import Tensor
from opconform.harness.interfaces import Tolerance


def test_all_sets_are_counted_and_only_the_first_wrong_one_is_listed():
    expected, actual = [[b"\0\0"]] * 3, [[b"\0\0"], [b"\0\1"], [b"\5\2"]]
    found = compare([Tensor("y", (2,), "int8")], expected, actual, Tolerance())
    assert (found.differing, found.max_diff, found.differences) == (3, 5, [(0, [1], 0, 1)])
