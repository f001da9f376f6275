"""How a URL is reached: through which proxy, and trusting which certificates.

httpx reads the same variables, but fails on any that it dislikes, even where that has no bearing
on the URL. Here only those that do are looked at, and a bad one is a `ConfigError` that names it.
"""

import os
import ssl
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.request import getproxies

import httpx

from botkit.config import ConfigError

DEFAULT_PORTS = {"http": 80, "https": 443}


def transport_to(
    url: httpx.URL, connections: int, *, may_go_elsewhere: bool
) -> httpx.AsyncHTTPTransport:
    """A pool of connections to `url`, as the process's variables would have them made.

    An `Auth` that fetches a token `may_go_elsewhere`, and so needs certificates whatever `url` is.
    """
    needs_tls = url.scheme == "https" or may_go_elsewhere
    return httpx.AsyncHTTPTransport(
        proxy=proxy_for(url),
        # Loading certificates is slow, so plain HTTP gets a context that trusts none.
        verify=certificates() if needs_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        limits=httpx.Limits(max_connections=connections, max_keepalive_connections=connections),
    )


def certificates() -> ssl.SSLContext:
    """What `SSL_CERT_FILE` or `SSL_CERT_DIR` has, or else certifi. Raises `ConfigError`."""
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if folder and not file and not any(Path(part).is_dir() for part in folder.split(os.pathsep)):
        raise ConfigError("SSL_CERT_DIR: is not a folder")
    try:
        return httpx.create_ssl_context()
    except ssl.SSLError:
        problem = "holds no certificates in PEM form"
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    raise ConfigError(f"SSL_CERT_FILE: {problem}")


def proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    """The proxy that the process's variables give an HTTP URL, if any. Raises `ConfigError`."""
    proxies = getproxies()
    scheme = next((scheme for scheme in (url.scheme, "all") if proxies.get(scheme)), None)
    exemptions = proxies.get("no", "").replace(",", " ").split()
    if scheme is None or any(_exempts(entry, url) for entry in exemptions):
        return None
    lower_case = f"{scheme}_proxy"  # which outranks the other
    variable = lower_case if os.environ.get(lower_case) else lower_case.upper()
    text = proxies[scheme].strip()
    proxy = None
    with suppress(ValueError, httpx.InvalidURL):  # their messages quote the URL
        proxy = httpx.Proxy(text if "://" in text else f"http://{text}")
    if proxy is None or not proxy.url.host or not 0 < (proxy.url.port or 1) < 2**16:
        raise ConfigError(f"{variable}: must be an http://, https:// or socks5:// URL")
    if proxy.url.scheme.startswith("socks") and not find_spec("socksio"):
        raise ConfigError(f"{variable}: is a SOCKS proxy, which needs the package `socksio`")
    if proxy.url.scheme == "https":
        proxy.ssl_context = certificates()
    return proxy


def _exempts(entry: str, url: httpx.URL) -> bool:
    """Whether an entry of `NO_PROXY` covers `url`: `*`, an address or range, or a domain."""
    scheme, _, entry = entry.lower().rpartition("://")
    if scheme not in ("", "all", url.scheme):
        return False
    entry = entry.removesuffix(f":{url.port or DEFAULT_PORTS.get(url.scheme)}")
    with suppress(ValueError):
        host = ip_address(url.host)
        return entry == "*" or host in ip_network(entry.strip("[]"), strict=False)
    domain = entry.lstrip("*.")
    return entry == "*" or (bool(domain) and f".{url.host}".endswith(f".{domain}"))
