"""The compiler wrapper and the other programs that run in a build's sandbox.

They cannot import the rest of cubake. `compiler.py` rewrites a compiler's command line with the
parser in `arguments.py`. `cachekey.py` and `includes.py` make the cache key, and `execution.py`
runs the compile, which `steps/` may split.
"""
