"""What all verbs share: one pass over a panel, grouped inference, and how figures are written."""
