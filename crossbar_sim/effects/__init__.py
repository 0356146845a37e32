"""Non-idealities."""
