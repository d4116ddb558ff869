"""How results are shown: one Table and one Chart, and their renderers."""
