"""Out-of-fold evidence on following a treatment-effect model."""
