"""Sends structured logs to standard error, including those of libraries."""

import logging
import sys
from typing import Literal

import structlog

# These libraries log every object and connection. Rota reports their failures where it calls them.
_LIBRARY_LOG_LEVELS = {
    "kopf": logging.CRITICAL,
    "kubernetes": logging.ERROR,
    "psycopg": logging.ERROR,
    "aiohttp.access": logging.WARNING,
}


def configure(level: str, style: Literal["json", "text"]) -> None:
    shared_processors: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,
    ]
    renderer: structlog.typing.Processor = (
        structlog.processors.JSONRenderer()
        if style == "json"
        else structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), timestamp_key="time")
    )
    structlog.configure(
        processors=[*shared_processors, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared_processors)
    )
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    for name, library_level in _LIBRARY_LOG_LEVELS.items():
        logging.getLogger(name).setLevel(logging.INFO if level == "debug" else library_level)
