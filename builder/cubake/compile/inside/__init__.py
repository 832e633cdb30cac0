"""Programs that run inside the sandbox. They cannot import the rest of cubake."""
