"""From a cohort's scans to its profiles."""
