"""Whole runs: configure, train, checkpoint, resume and evaluate."""
