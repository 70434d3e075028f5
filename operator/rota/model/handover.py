"""The annotations with which `rota cutover` and `rota rollback` record their progress on a CronJob."""

from enum import StrEnum

HANDOVER = "rota.dev/handover"
"""Holds a HandoverState. A CronJob has it only while it is suspended in favour of Rota."""
HANDOVER_TIME = "rota.dev/handover-time"
"""Every due time up to this instant has been dealt with. An interrupted command goes on from there."""


class HandoverState(StrEnum):
    CUTTING_OVER = "CuttingOver"
    CUT_OVER = "CutOver"
    ROLLING_BACK = "RollingBack"
