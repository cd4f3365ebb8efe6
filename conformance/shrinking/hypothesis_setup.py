"""Hypothesis as a library: no deadlines, no health checks, and no files in the user's directory."""

import warnings
from contextlib import AbstractContextManager
from unittest.mock import patch

from hypothesis import HealthCheck, Phase, Verbosity, settings
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import HypothesisWarning
from hypothesis.internal.conjecture import providers
from hypothesis.internal.conjecture.engine import ConjectureRunner
from hypothesis.internal.constants_ast import Constants

from opconform.harness.environments import cache_folder


def quiet_settings(examples: int, *phases: Phase) -> settings:
    set_hypothesis_home_dir(cache_folder() / "hypothesis")
    warnings.filterwarnings("ignore", "Generating overly large repr", HypothesisWarning)
    # It mixes literals from the source files imported so far into its draws, which no seed could repeat.
    providers._get_local_constants = Constants
    return settings(
        max_examples=examples,
        phases=phases,
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )


def independent_draws() -> AbstractContextManager[object]:
    """Left alone, it spends five draws in six on near copies of earlier ones, and has no setting for that."""
    return patch.object(ConjectureRunner, "generate_mutations_from", lambda runner, data: None)
