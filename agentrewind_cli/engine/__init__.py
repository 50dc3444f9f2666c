"""Matching, drift, redaction and the serve-or-go-live decision. Values in, values out."""
