"""Plans: which cases a run holds. The shipped ones are the TOML files beside this module."""

from opconform.plans.plan import Plan, load_plan, shipped_plans
from opconform.plans.plugins import load_operator_plugins
from opconform.plans.selection import select_cases

__all__ = ["Plan", "load_operator_plugins", "load_plan", "select_cases", "shipped_plans"]
