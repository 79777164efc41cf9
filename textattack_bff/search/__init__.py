"""One file for each search, and the driver that runs them. Nothing here knows a model."""
