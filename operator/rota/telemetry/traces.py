"""Records one span for each run when it ends, with the trace and span ids that its pods were given."""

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


class _PresetIdGenerator(IdGenerator):
    ids = (0, 0)

    def generate_trace_id(self) -> int:
        return self.ids[0]

    def generate_span_id(self) -> int:
        return self.ids[1]


_id_generator = _PresetIdGenerator()


@cache
def _provider() -> TracerProvider:
    # The exporter is slow to import, and most installations do not use tracing.
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    resource = Resource.create({"service.name": "rota"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(sampler=ALWAYS_ON, resource=resource, id_generator=_id_generator)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider


def record(run: Run) -> None:
    end_time = run.finish_time or run.create_time
    attributes: dict[str, str | int] = {
        "k8s.namespace.name": run.namespace,
        "rota.job": run.job_name,
        "rota.run": run.name,
        "rota.group": run.group_name,
        "rota.attempts": run.attempt,
        "rota.phase": run.phase.value,
        "rota.reason": str(run.reason),
    }
    _id_generator.ids = trace_ids(run.key)
    start_nanoseconds = int((run.start_time or end_time).timestamp() * 1e9)
    span = (
        _provider()
        .get_tracer("rota")
        .start_span(run.job_name, attributes=attributes, start_time=start_nanoseconds)
    )
    if run.phase is Phase.FAILED:
        span.set_status(StatusCode.ERROR, run.message)
    span.end(int(end_time.timestamp() * 1e9))
