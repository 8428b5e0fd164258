"""Episodes, criteria, outcomes and point-in-time features."""
