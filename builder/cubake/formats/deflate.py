"""Compresses with deflate on several threads. The output does not depend on their number."""

import zlib
from collections import deque
from concurrent.futures import Executor, Future

CHUNK = 1 << 20
_WINDOW = 1 << 15


class Deflater:
    """Compresses one raw deflate stream in parallel, with the methods of zlib's compressor.

    The input is cut at fixed offsets, and at most `ahead` chunks wait in `pool`. An input of up to
    `CHUNK` bytes gives the same output as zlib.
    """

    def __init__(self, pool: Executor, ahead: int) -> None:
        self._pool = pool
        self._ahead = ahead
        self._pending: deque[Future[bytes]] = deque()
        self._rest = bytearray()
        self._window = b""

    def compress(self, data: bytes) -> bytes:
        self._rest += data
        done = []
        while len(self._rest) > CHUNK:
            chunk = bytes(self._rest[:CHUNK])
            del self._rest[:CHUNK]
            # A sync flush ends on a whole byte, so the next chunk's blocks can simply follow.
            work = self._pool.submit(_deflate, chunk, self._window, zlib.Z_SYNC_FLUSH)
            self._pending.append(work)
            self._window = chunk[-_WINDOW:]
            if len(self._pending) > self._ahead:
                done.append(self._pending.popleft().result())
        return b"".join(done)

    def flush(self) -> bytes:
        last = _deflate(bytes(self._rest), self._window, zlib.Z_FINISH)
        return b"".join([*(work.result() for work in self._pending), last])


def _deflate(chunk: bytes, window: bytes, ending: int) -> bytes:
    """Compress a chunk. Given the `window` before it, it shrinks nearly as in one stream."""
    compressor = zlib.compressobj(wbits=-zlib.MAX_WBITS, zdict=window)
    return compressor.compress(chunk) + compressor.flush(ending)
