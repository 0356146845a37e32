"""Speed measurements. Run them from the top of the checkout, as docs/speed.md says."""
