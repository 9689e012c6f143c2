"""Many agents at once: the pool that opponents are drawn from, payoff tables and ratings."""
