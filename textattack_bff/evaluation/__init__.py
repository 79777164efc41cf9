"""Robust accuracy: the ensemble of attacks, the run folder, the summary and the report."""
