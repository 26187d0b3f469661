"""Everything that is read from disk or written to it: models, their metadata, and test-case folders."""
