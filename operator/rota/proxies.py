"""Chooses the proxy for a URL from HTTPS_PROXY, HTTP_PROXY and NO_PROXY, by the same rules as kubectl.

Python's own rules know no address ranges in NO_PROXY, and would send a loopback address to the proxy.
"""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib import request
from urllib.parse import urlsplit


def proxy_for(url: str) -> str | None:
    """Return the URL of the proxy to use, or None to connect directly."""
    target, proxies = urlsplit(url), request.getproxies_environment()
    proxy, host = proxies.get(target.scheme, "").strip(), target.hostname or ""
    if not proxy or host == "localhost":
        return None
    exceptions = [entry.strip().replace("*.", ".") for entry in proxies.get("no", "").split(",")]
    host_and_port = f"{host}:{target.port or (443 if target.scheme == 'https' else 80)}"
    by_name = request.proxy_bypass_environment(host_and_port, {"no": ",".join(exceptions)})  # type: ignore[attr-defined]
    if by_name or any(_is_in_range(host, entry) for entry in (*exceptions, "127.0.0.0/8", "::1")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_in_range(host: str, address_range: str) -> bool:
    with suppress(ValueError):
        return ip_address(host) in ip_network(address_range, strict=False)
    return False
