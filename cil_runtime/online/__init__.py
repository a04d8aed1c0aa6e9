"""The online loop: workers play many short iterations, while one learner learns from the last."""
