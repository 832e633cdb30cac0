"""The stage that installs an artifact as a user would, and runs its checks or tests."""
