"""What can be learned from a programmed array or its hardware: costs, errors, netlists and plots."""
