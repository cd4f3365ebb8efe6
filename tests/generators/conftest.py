import pytest

from opconform.generators.spec import parse_case_id
from opconform.plans import load_plan, select_cases


@pytest.fixture(scope="session")
def smoke():
    return select_cases(load_plan("smoke"))


@pytest.fixture(scope="session")
def nightly():
    return select_cases(load_plan("nightly"))


@pytest.fixture(scope="session")
def nightly_specs(nightly):
    return [parse_case_id(text) for text in nightly]


@pytest.fixture
def plan_file(tmp_path):
    def write(content, name="plan.toml"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def cases_of(plan_file):
    """The specs that a plan's text selects."""

    def select(text, **keywords):
        return [parse_case_id(case) for case in select_cases(load_plan(plan_file(text)), **keywords)]

    return select
