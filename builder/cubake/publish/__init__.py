"""The stage that sends built files to a destination."""
