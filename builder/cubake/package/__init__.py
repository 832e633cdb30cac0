"""The stage that turns what was compiled into a file to ship."""
