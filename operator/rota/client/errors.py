"""The errors that the client raises. Each message is a single line, written for people."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from rota.client.permissions import with_fix
from rota.kube.api import ApiError
from rota.kube.connection import NoClusterError
from rota.resources.errors import SpecError
from rota.resources.patterns import with_patterns_in_words


class RotaError(Exception):
    def __init__(self, message: str, *, status: int = 0) -> None:
        super().__init__(" ".join(message.split()))
        self.status = status
        """The HTTP status, or 0 if there was no HTTP response."""


class NotFoundError(RotaError):
    def __init__(self, message: str, *, status: int = 404) -> None:
        super().__init__(message, status=status)


class ForbiddenError(RotaError):
    """The credentials were not accepted, or RBAC does not allow it."""


class InvalidError(RotaError):
    def __init__(self, message: str, *, status: int = 400, field: str = "") -> None:
        super().__init__(message, status=status)
        self.field = field


class UnavailableError(RotaError):
    """The cluster or Rota cannot be reached. Trying again later may succeed."""


class WaitTimeoutError(RotaError, TimeoutError):
    """The wait timed out. The run or action that was waited for is not affected."""


_BY_STATUS: dict[int, type[RotaError]] = {
    400: InvalidError,
    401: ForbiddenError,
    403: ForbiddenError,
    404: NotFoundError,
    413: InvalidError,
    422: InvalidError,
}


def error_for_status(status: int, message: str) -> RotaError:
    message = with_fix(message) if status == 403 else with_patterns_in_words(message)
    temporary = status in (0, 429) or status >= 500
    return _BY_STATUS.get(status, UnavailableError if temporary else RotaError)(message, status=status)


@contextmanager
def as_client_errors() -> Iterator[None]:
    """Turns the exceptions of the lower layers into RotaErrors."""
    try:
        yield
    except ApiError as error:
        raise error_for_status(error.status, _describe_api_error(error)) from error
    except NoClusterError as error:
        raise RotaError(str(error)) from error
    except SpecError as error:
        raise InvalidError(str(error), field=error.field) from error


def _describe_api_error(error: ApiError) -> str:
    if error.status == 401:
        return "the API server does not accept the kubeconfig's credentials; log in again"
    if error.status == 404 and str(error).startswith(("404 page", "the server could not find the requested")):
        return "this cluster does not have Rota's custom resources; check the context, or install Rota"
    return str(error)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, list(known), n=1)
    return f'; did you mean "{close[0]}"?' if close else ""


class BusyError(Exception):
    """Rota has answered 429. The client repeats such a request by itself, so callers never see this."""

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after
