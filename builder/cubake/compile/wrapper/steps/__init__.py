"""Runs one compile as separate steps, each with its own cache entry and compile slot.

ccache starts `main.py` when it has no whole object. `dryrun.py` reads nvcc's steps, `nvcc.py` runs
them in order, and `runner.py` takes each from `store.py` or has it run by `execute.py`.
`device_code.py` shares cicc's work between sources with the same kernels, and `python_free.py`
shares a file between Pythons.
"""
