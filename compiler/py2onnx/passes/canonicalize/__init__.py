"""The loop canonicalizer: loops get trip counts, and what they append to becomes scan outputs."""
