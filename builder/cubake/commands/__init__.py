"""The logic of each command, apart from its options and its terminal output."""
