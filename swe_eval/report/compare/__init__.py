"""Two runs side by side, or more on a leaderboard."""
