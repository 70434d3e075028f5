"""Generates objects and pod statuses whose values are as extreme as their schemas allow."""

import copy

from rota.resources.crds import schema_of
from rota.resources.durations import DURATION_PATTERN

TIMES = [
    "0000-01-01T00:00:00Z",
    "0001-01-01T00:00:01+23:00",
    "1969-12-31T23:59:59Z",
    "1970-01-01T00:00:01Z",
    "2199-12-31T23:59:59.999999999Z",
    "8999-12-31T23:59:59Z",
    "9999-12-31T23:59:59Z",
    "9999-12-31T23:59:59-23:00",
]
DATES = ["0000-01-01", "0001-01-01", "9999-12-31"]
DURATIONS = ["0s", "1ms", "0.0001s", "36500d", "9" * 31 + "d"]
# These mean something in one field or another, so that not every object is refused for its first string.
WORDS = ["Pacific/Kiritimati", "Sun", "02-29", "Failed", "Running", "a", "{A}", "59 23 31 2 *", *DATES]


def extreme_text(chance, longest):
    filler = chance.choice(["x", "\0", "\U0001f600", "<", '"', "\n", "{", "%s", "$(A)"])
    return chance.choice(["", filler, (filler * longest)[:longest], chance.choice(WORDS)[:longest]])


def extreme_value(chance, schema):
    if "enum" in schema:
        return chance.choice(schema["enum"])
    if schema.get("x-kubernetes-int-or-string"):
        return chance.choice([2**63 - 1, -(2**63), extreme_text(chance, schema["maxLength"])])
    if "type" not in schema:
        return chance.choice([extreme_text(chance, 5000), [], [extreme_text(chance, 5000), 2**63 - 1, {}], 0])
    match schema["type"]:
        case "boolean":
            return chance.random() < 0.5
        case "integer":
            highest = schema.get("maximum", chance.choice([2**31 - 1, 2**63 - 1]))
            return chance.choice([schema.get("minimum", -(2**63)), highest])
        case "array":
            element = extreme_value(chance, schema["items"])
            most = min(schema.get("maxItems", 2), 200_000 // len(ascii(element)))
            return [element] * chance.choice([schema.get("minItems", 0), 1, 1, most])
        case "object" if "additionalProperties" in schema:
            name = chance.choice(["A", extreme_text(chance, 300)])
            return {name: extreme_value(chance, schema["additionalProperties"])}
        case "object":
            return {
                name: extreme_value(chance, field)
                for name, field in schema.get("properties", {}).items()
                if name in schema.get("required", ()) or chance.random() < 0.4
            }
    return _extreme_string(chance, schema)


def _extreme_string(chance, schema):
    if "format" in schema:
        return chance.choice(TIMES if schema["format"] == "date-time" else DATES)
    if any(DURATION_PATTERN in rule["rule"] for rule in schema.get("x-kubernetes-validations", ())):
        return chance.choice(DURATIONS)
    longest = schema.get("maxLength", 5000)
    if "pattern" in schema:
        return chance.choice(["0:00", "24:00"] if "24:00" in schema["pattern"] else ["a", "a" * longest])
    return extreme_text(chance, longest)


def with_extremes(chance, model, value, count):
    """Return a copy of a spec or a status in which `count` fields, at any depth, have extreme values."""
    value = copy.deepcopy(value)
    for _ in range(count):
        parent, schema = value, schema_of(model)
        while True:
            name, field = chance.choice(list(schema["properties"].items()))
            child, schema = parent.get(name), field.get("items", field)
            if not child or "properties" not in schema or chance.random() < 0.2:
                break
            parent = chance.choice(child) if isinstance(child, list) else child
        parent[name] = extreme_value(chance, field)
    return value


def extreme_pod_status(chance):
    def some(**fields):
        return {name: value for name, value in fields.items() if chance.random() < 0.7}

    def explanation():
        reason = chance.choice(["Evicted", "OOMKilled", "OutOfcpu", extreme_text(chance, 5000)])
        report = '{"outputs": {"A": 1e400, "B": "\\u0000"}, "progress": 99999999999999999999}'
        return some(reason=reason, message=chance.choice([extreme_text(chance, 50_000), "[" * 4000, report]))

    def state():
        times = some(startedAt=chance.choice(TIMES), finishedAt=chance.choice(TIMES))
        ended = {"exitCode": chance.choice([0, -(2**31), 2**31 - 1]), **times, **explanation()}
        running = some(startedAt=chance.choice(TIMES))
        return chance.choice(
            [{}, {"waiting": explanation()}, {"running": running}, *[{"terminated": ended}] * 3]
        )

    condition = {
        "type": chance.choice(["PodScheduled", "DisruptionTarget", "AllContainersRestarting"]),
        "status": chance.choice(["True", "False", ""]),
        **some(lastTransitionTime=chance.choice(TIMES), **explanation()),
    }
    container = {
        "name": chance.choice(["main", "main", "main", ""]),
        "state": state(),
        **some(lastState=state()),
    }
    return some(
        phase=chance.choice(["Pending", "Running", "Succeeded", "Failed", "Unknown", ""]),
        startTime=chance.choice(TIMES),
        conditions=[condition],
        containerStatuses=[container],
        **explanation(),
    )
