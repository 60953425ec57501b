"""What is tested, in whom, after removing what, and which relabellings are allowed."""
