"""From a user's table to arrays that a network can train on."""
