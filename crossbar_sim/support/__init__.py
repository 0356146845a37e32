"""What every other part builds on: settings, checks, seeds, files and statistics. It knows no physics."""
