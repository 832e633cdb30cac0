"""Calls functions on chosen Dask workers. No other module uses Dask."""

import asyncio
import logging
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from cubake.errors import CubakeError, InputError
from cubake.redaction import redact

_CONNECT_SECONDS = 5


class Connection:
    """A client of the Dask scheduler at one address."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("--cluster needs Dask", "install cubake[cluster]") from None
        scheme, _, place = address.rpartition("://")
        host, _, port = place.rpartition(":")
        if scheme not in ("", "tcp", "tls") or not (
            host and port.isdecimal() and int(port) < 2**16
        ):
            raise InputError(
                f"--cluster: {redact(address)!r} is not a scheduler's address",
                "write tcp://HOST:PORT or tls://HOST:PORT",
            )
        # Failures are reported by those who call, without tracebacks.
        for name in ("distributed", "distributed.client", "tornado", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        warnings.filterwarnings("ignore", module="distributed")
        dask: Any = distributed
        try:
            self._client = dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # Dask has no error class of its own for this
            raise CubakeError(
                f"the cluster at {redact(address)} cannot be reached: {error}",
                "check the address, that `dask scheduler` runs there, and Dask's TLS settings",
            ) from None

    def workers(self) -> Future[list[str]]:
        async def addresses() -> list[str]:
            return list(await self._client.nthreads())

        return asyncio.run_coroutine_threadsafe(addresses(), self._client.loop.asyncio_loop)

    def call(self, worker: str, function: Callable[..., object], *arguments: object) -> Future[Any]:
        """Call `function` at once. Dask would queue a task, or repeat it on another worker."""

        async def answer() -> Any:
            return (await self._client.run(function, *arguments, workers=[worker]))[worker]

        return asyncio.run_coroutine_threadsafe(answer(), self._client.loop.asyncio_loop)

    def close(self) -> None:
        self._client.close(timeout=_CONNECT_SECONDS)
