"""Decisions about flows: validating a flow, advancing its cycles, and describing both."""

from rota.policy.flows.actions import NEVER_STARTED, refuse_all
from rota.policy.flows.document import flow_document
from rota.policy.flows.graph import Graph
from rota.policy.flows.holding import holds_later_cycles
from rota.policy.flows.rebuilding import missing_revisions, shown_outcomes
from rota.policy.flows.status import cycle_status, status_without_tasks
from rota.policy.flows.step import advance
from rota.policy.flows.validation import Unready, check_flow, check_references, plain_declarations

__all__ = [
    "NEVER_STARTED",
    "Graph",
    "Unready",
    "advance",
    "check_flow",
    "check_references",
    "cycle_status",
    "flow_document",
    "holds_later_cycles",
    "missing_revisions",
    "plain_declarations",
    "refuse_all",
    "shown_outcomes",
    "status_without_tasks",
]
