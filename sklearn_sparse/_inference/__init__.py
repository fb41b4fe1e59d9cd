"""Given a model and rows: MAP codes, the posterior and the likelihood."""
