"""Makes text from outside Rota safe to store and to show."""

MAX_MESSAGE_LENGTH = 2048


def storable(text: str, limit: int = MAX_MESSAGE_LENGTH) -> str:
    """Shorten the text to `limit` characters, and replace NUL characters, which PostgreSQL refuses."""
    text = text.replace("\0", "\ufffd")
    return text if len(text) <= limit else text[: limit - 1] + "…"
