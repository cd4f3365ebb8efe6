import importlib.util

import pytest
from support import ROOT

from opconform.generators.build import build_case
from opconform.generators.spec import parse_case_id
from opconform.harness.bench import Setup
from opconform.harness.case import Case
from opconform.harness.judge import judge
from opconform.setups.benches import open_benches
from opconform.setups.config import Config


@pytest.fixture(scope="session")
def planting():
    """The mutation benchmark's way to change one operation of a compiled model."""
    spec = importlib.util.spec_from_file_location("mutation_faults", ROOT / "benchmarks/mutation_faults.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def trials():
    """Compile, run and judge cases, given as such or by id."""

    def run(*cases, **setup):
        built = [case if isinstance(case, Case) else build_case(parse_case_id(case)) for case in cases]
        with open_benches([Setup(**setup)], Config(), prove=False) as benches:
            return judge(built, benches)

    return run
