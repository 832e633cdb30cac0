"""The stage that turns a build's output into the wheel, sdist or conda package that ships."""
