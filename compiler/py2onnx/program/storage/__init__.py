"""Models and test cases on disk. `docs/formats.md` describes the formats."""
