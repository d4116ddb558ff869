"""What all verbs share: one pass over a panel, grouped inference, results, wording and plot style."""
