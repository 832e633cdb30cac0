import sys

from cffi import FFI

ffi = FFI()
ffi.cdef("int answer(void);")
ffi.set_source("bound._core", '#include "answer.h"')
ffi.emit_c_code(sys.argv[1])
