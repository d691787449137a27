"""The HTTP client for the backend: whose certificates it trusts, and which proxy it goes through."""

import os
import ssl
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import httpx


class UnusableProxy(Exception):
    pass


def trusted_certificates() -> ssl.SSLContext:
    """The system's store. Raises OSError if SSL_CERT_FILE is of no use, which OpenSSL would pass over."""
    return ssl.create_default_context(cafile=os.environ.get("SSL_CERT_FILE") or None)


def open_client(url: str, certificates: ssl.SSLContext) -> httpx.AsyncClient:
    """httpx would parse every proxy variable, and fail on one that has no bearing on this URL."""
    variable, proxy = _proxy_for(url)
    try:
        return httpx.AsyncClient(
            verify=certificates, proxy=proxy, trust_env=False, timeout=None, headers={"user-agent": "relayd"}
        )
    except (ValueError, ImportError, httpx.InvalidURL) as error:
        # The error's own words may quote the proxy's password.
        raise UnusableProxy(f"{variable} cannot be used ({type(error).__name__})") from None


def describe(error: BaseException) -> str:
    """httpx has no words of its own for a failed TLS handshake: they are in what caused it."""
    cause = error.__cause__ or error.__context__
    return str(error) or (describe(cause) if cause else "")


def _proxy_for(url: str) -> tuple[str, str | None]:
    """The variable that applies, and its proxy."""
    parts, proxies = urlsplit(url), getproxies_environment()
    exempt = [each.strip().removeprefix(f"{parts.scheme}://") for each in proxies.get("no", "").split(",")]
    hosts = parts.hostname, parts.netloc.rpartition("@")[2]
    if "*" not in exempt and not any(
        proxy_bypass_environment(host, {"no": ",".join(exempt)}) for host in hosts
    ):
        for scheme in (parts.scheme, "all"):
            if proxy := proxies.get(scheme):
                return f"{scheme.upper()}_PROXY", proxy if "://" in proxy else f"http://{proxy}"
    return "", None
