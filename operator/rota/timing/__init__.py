"""Computes when schedules are due: cron dialects, daylight saving, calendars and windows.

Nothing here reads a clock. Times must be timezone-aware, and searches cover 1970 to the end of 2199.
"""

from rota.timing.calendars import check_calendar
from rota.timing.hours import JobHours, compile_hours
from rota.timing.schedule import compile_schedule, preview
from rota.timing.timetable import Timetable
from rota.timing.zones import find_zone

__all__ = [
    "JobHours",
    "Timetable",
    "check_calendar",
    "compile_hours",
    "compile_schedule",
    "find_zone",
    "preview",
]
