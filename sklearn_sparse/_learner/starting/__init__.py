"""Before the first step: a survey of the rows, and the state that learning sets out from."""
