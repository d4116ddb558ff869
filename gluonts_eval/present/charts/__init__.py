"""Each chart, defined once, from the tables of the verbs."""
