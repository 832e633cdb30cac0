"""The stage that runs a project's own build, with cubake's compilers and compile cache."""
