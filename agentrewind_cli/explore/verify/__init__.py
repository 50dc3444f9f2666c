"""Every recording as a regression test."""
