"""Given batches of rows: the first atoms, the MAP stage and the marginal stage."""
