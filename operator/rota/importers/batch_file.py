"""Reads an XML task hierarchy into tasks. Each error names the line of the file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from xml.parsers import expat

from rota.importers.conversion import Warn, Warnings, errors_at
from rota.resources.errors import SpecError
from rota.resources.task import MAX_TASKS
from rota.timing.names import suggestion

_MAX_DEPTH = 64
_MAX_NAME_LENGTH = 253
_TASK_PARTS = ("name", "type", "description", "params", "nextTasks")


@dataclass(frozen=True)
class BatchTask:
    name: str
    type: str
    description: str
    parameters: dict[str, str]
    next: tuple[str, ...]
    line: int

    @property
    def place(self) -> str:
        return f"line {self.line}: task {self.name}"


@dataclass(slots=True)
class _Element:
    tag: str
    attributes: dict[str, str]
    line: int
    children: list["_Element"] = field(default_factory=list)
    chunks: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return " ".join("".join(self.chunks).split())

    def all(self, tag: str) -> list["_Element"]:
        return [child for child in self.children if child.tag == tag]


def read_tasks(data: bytes, warnings: Warnings) -> dict[str, BatchTask]:
    """Returns the tasks by name, in the order of the file."""
    tasks: dict[str, BatchTask] = {}
    for element in _find_tasks(_parse(data), warnings):
        with errors_at(f"line {element.line}"):
            task = _read_task(element, warnings)
            if task.name in tasks:
                raise SpecError("", f"task {task.name} is already defined on line {tasks[task.name].line}")
            if len(tasks) == MAX_TASKS:
                raise SpecError("", f"a flow has at most {MAX_TASKS} tasks")
        tasks[task.name] = task
    if not tasks:
        raise SpecError("", "the file holds no <task>")
    _check_links(tasks)
    return tasks


def _check_links(tasks: Mapping[str, BatchTask]) -> None:
    for task in tasks.values():
        for name in task.next:
            if name not in tasks:
                hint = suggestion(name, {known.lower(): known for known in tasks})
                with errors_at(task.place):
                    raise SpecError("<nextTask>", f"there is no task {name}{hint}")


def _parse(data: bytes) -> _Element:
    parser = expat.ParserCreate(namespace_separator=" ")
    open_elements = [_Element("", {}, 1)]

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > _MAX_DEPTH:
            raise SpecError(f"line {parser.CurrentLineNumber}", f"nested more than {_MAX_DEPTH} levels deep")
        element = _Element(tag.rpartition(" ")[2], attributes, parser.CurrentLineNumber)
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def refuse_doctype(*_: object) -> None:
        # A DOCTYPE can declare entities that expand without limit, or that read other files.
        raise SpecError(f"line {parser.CurrentLineNumber}", "remove the DOCTYPE, and write out its entities")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = lambda text: open_elements[-1].chunks.append(text)
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise SpecError(f"line {error.lineno}", f"not valid XML: {expat.ErrorString(error.code)}") from None
    except SpecError:
        raise
    except (ValueError, LookupError):
        raise SpecError(
            "line 1", "this encoding is not supported; save and declare the file as UTF-8"
        ) from None
    return open_elements[0]


def _find_tasks(parent: _Element, warnings: Warnings) -> Iterator[_Element]:
    for element in parent.children:
        if element.tag == "task":
            yield element
        elif element.children:
            yield from _find_tasks(element, warnings)
        else:
            warnings.about("element", f"<{element.tag}>")("not kept, as it is outside any <task>")


def _read_task(element: _Element, warnings: Warnings) -> BatchTask:
    name = _only_text(element, "name")
    warn = warnings.about("task", name)
    for attribute in element.attributes:
        warn(f"the attribute {attribute} is not kept")
    for child in element.children:
        if child.tag not in _TASK_PARTS:
            warn(f"<{child.tag}> is not kept")
    return BatchTask(
        name=name,
        type=_only_text(element, "type"),
        description=" ".join(child.text for child in element.all("description")),
        parameters=_read_parameters(element, warn),
        next=tuple(dict.fromkeys(_read_next(element, warn))),
        line=element.line,
    )


def _only_text(task: _Element, tag: str) -> str:
    found = task.all(tag)
    if len(found) != 1 or not 0 < len(found[0].text) <= _MAX_NAME_LENGTH:
        raise SpecError("", f"a <task> needs one <{tag}>, of 1 to {_MAX_NAME_LENGTH} characters")
    return found[0].text


def _read_parameters(task: _Element, warn: Warn) -> dict[str, str]:
    parameters: dict[str, str] = {}
    for entry in (entry for group in task.all("params") for entry in group.children):
        key, value = entry.attributes.get("key", "").strip(), entry.attributes.get("value")
        if not key or value is None:
            raise SpecError(f"<{entry.tag}> on line {entry.line}", "needs the attributes key and value")
        if parameters.setdefault(key, value) != value:
            raise SpecError(f"<{entry.tag}> on line {entry.line}", f"{key} already has another value")
        for attribute in sorted(entry.attributes.keys() - {"key", "value"}):
            warn(f"the attribute {attribute} of a parameter is not kept")
    return parameters


def _read_next(task: _Element, warn: Warn) -> Iterator[str]:
    # Refuse anything unexpected, because a link that was overlooked would let its task start too early.
    groups = task.all("nextTasks")
    if task.all("nextTask") or task.all("task") or any(group.text for group in groups):
        raise SpecError("", "name each next task as <nextTasks><nextTask>NAME</nextTask></nextTasks>")
    for link in (link for group in groups for link in group.children):
        if link.tag != "nextTask" or link.children or (link.attributes and not link.text):
            raise SpecError(f"<{link.tag}> on line {link.line}", "must be <nextTask>NAME</nextTask>")
        for attribute in link.attributes:
            warn(f"the attribute {attribute} of <nextTask> is not kept")
        if link.text:
            yield link.text
