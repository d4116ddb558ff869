"""`evaluate`: the questions that are put to each model, and which model to use."""
