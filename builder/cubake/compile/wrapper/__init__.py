"""The compiler wrapper and the other programs that run in a build's sandbox.

They cannot import the rest of cubake. `compiler.py` rewrites a compiler's command line with the
parser in `arguments.py`. `cachekey.py` and `includes.py` make the cache key, and `execution.py`
runs the compile, which `steps/` may split.

ccache stands between the wrapper and `slot.py` or `steps/`, so variables carry what they need:

- `CUBAKE_COMPILE` is the name under which the compile's memory and time are remembered.
- `CUBAKE_THREADS` is how many threads an nvcc that is not split may ask for.
- `CUBAKE_MISSED` is a file to create, which shows that ccache had no object.
- `CUBAKE_DEVICE_HEADERS` asks for the headers of clang's device passes in the dependency file.
"""
