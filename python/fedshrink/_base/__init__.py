"""Helpers that every package shares. They import nothing else of fedshrink."""
