"""Volumes, gradient tables, streamlines, tensor images and registrations."""
