from opconform.generators.axes import dtypes, with_input
from opconform.generators.declaration import Declaration
from opconform.generators.site import Site


def build(site: Site) -> None:
    site.output(site.input.low - 1, site.input.high)  # The range of the results, for the next operator.
    site.emit([site.input.at])


FLOOR = Declaration(
    name="FLOOR", kind="activation", axes=with_input(dtypes("float32", unusual=())), build=build
)
