"""Whole studies: from profiles and a question to results."""
