"""Deflate on several threads, to bytes that do not depend on how many."""

import zlib
from collections import deque
from concurrent.futures import Executor, Future

CHUNK = 1 << 20
_WINDOW = 1 << 15


class Deflater:
    """Like zlib's compressor object, for one raw stream; up to CHUNK bytes give zlib's bytes.

    The input is cut at fixed offsets, and at most `ahead` chunks wait in `pool`.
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
    """With the `window` before it, a chunk packs nearly as well as in one stream."""
    compressor = zlib.compressobj(wbits=-zlib.MAX_WBITS, zdict=window)
    return compressor.compress(chunk) + compressor.flush(ending)
