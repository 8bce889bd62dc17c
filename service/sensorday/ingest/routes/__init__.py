"""The routes that devices post to."""
