"""The carbon feed: grid history or a live provider's figures, published in Redis."""
