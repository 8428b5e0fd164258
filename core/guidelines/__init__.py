"""Advice on NIV and HFNC, checked against ERS/ATS 2017 and ERS 2022."""
