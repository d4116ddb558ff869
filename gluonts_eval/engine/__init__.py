"""What all verbs share: one pass over a panel, and grouped inference."""
