"""RepFlow-CFR."""
