"""Runs one compile as separate steps, each with its own cache entry and compile slot.

ccache starts `main.py` when it has no whole object. `dryrun.py` reads nvcc's steps, and `nvcc.py`
runs them in order, as `cxx.py` does for g++. `runner.py` takes each step from `store.py` or has it
run by `execute.py`. `device_code.py` shares cicc's work between sources with the same kernels, and
`python_free.py` and `python_attempt.py` share a file between Pythons.
"""
