"""The language: a file for each construct."""
