"""Pure functions from one format version to the next. They run before any object is built."""
