"""NIV or HFNC: the cohort, RepFlow-CFR and its held-out evidence."""
