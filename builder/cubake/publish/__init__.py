"""The publish stage sends built files to a folder, a bucket, PyPI, GitHub or a registry."""
