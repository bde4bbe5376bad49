"""HTTP connections to a provider, for any number of requests at once."""

import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx


def release(response: httpx.Response) -> None:
    """Let a response that is done with, and the whole conversation in its request, be freed.

    It and its stream refer to each other, so they would wait for a rare garbage collection.
    """
    response.close()
    response.stream = httpx.ByteStream(b"")


class Connections:
    """Lends each request a client of its own, whose connection is kept open for a later one.

    One shared client would look through all of its connections, twice over, at each request.
    """

    def __init__(
        self, seconds: float, *, as_litellm: bool = False, keeps_cookies: bool = True
    ) -> None:
        """`as_litellm` follows redirects and chooses the certificates to trust as litellm does."""
        self._seconds = seconds
        self._as_litellm = as_litellm
        self._cookies = CookieJar(
            DefaultCookiePolicy(allowed_domains=None if keeps_cookies else ())
        )
        self._idle: list[httpx.Client] = []
        self._certificates: ssl.SSLContext | None = None  # slow to load, and so shared
        self._lock = threading.Lock()

    @contextmanager
    def client(self) -> Iterator[httpx.Client]:
        with self._lock:
            client = self._idle.pop() if self._idle else self._create_client()
        try:
            yield client
        finally:
            self._idle.append(client)

    def _create_client(self) -> httpx.Client:
        if not self._certificates:
            # litellm overlooks SSL_CERT_DIR, and an SSL_CERT_FILE that is not there.
            has_file = os.path.exists(os.environ.get("SSL_CERT_FILE", ""))  # noqa: PTH110
            self._certificates = httpx.create_ssl_context(
                trust_env=has_file or not self._as_litellm
            )
        return httpx.Client(
            timeout=self._seconds,
            verify=self._certificates,
            cookies=self._cookies,
            follow_redirects=self._as_litellm,
        )
