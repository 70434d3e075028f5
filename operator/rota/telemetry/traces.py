"""A span per run, recorded when the run ends, with the ids that its pods were given."""

from functools import cache

from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import StatusCode

from rota.model.phases import Phase
from rota.model.run import Run
from rota.policy.runs.names import trace_ids


class _GivenIds(IdGenerator):
    ids = (0, 0)

    def generate_trace_id(self) -> int:
        return self.ids[0]

    def generate_span_id(self) -> int:
        return self.ids[1]


_next = _GivenIds()


@cache
def _provider() -> TracerProvider:
    # Slow to import, and most installations trace nothing.
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    resource = Resource.create({"service.name": "rota"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(sampler=ALWAYS_ON, resource=resource, id_generator=_next)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider


def record(run: Run) -> None:
    ended = run.finish_time or run.create_time
    attributes = {
        "k8s.namespace.name": run.namespace,
        "rota.job": run.job_name,
        "rota.run": run.name,
        "rota.group": run.group_name,
        "rota.attempts": run.attempt,
        "rota.phase": run.phase.value,
        "rota.reason": str(run.reason),
    }
    _next.ids = trace_ids(run.key)
    began = int((run.start_time or ended).timestamp() * 1e9)
    span = _provider().get_tracer("rota").start_span(run.job_name, attributes=attributes, start_time=began)  # type: ignore[arg-type]
    if run.phase is Phase.FAILED:
        span.set_status(StatusCode.ERROR, run.message)
    span.end(int(ended.timestamp() * 1e9))
