"""Folders written by version 0.1.0."""
