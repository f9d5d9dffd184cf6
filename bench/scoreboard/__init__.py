"""Makes results/libraries.md. Start it with scripts/scoreboard."""
