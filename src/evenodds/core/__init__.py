"""What flows through everything: groups, labels, rows and their folds."""
