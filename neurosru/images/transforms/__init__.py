"""Registrations, as maps from a template's points to a subject's."""
