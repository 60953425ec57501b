"""What an analysis found, and the folder that holds it."""
