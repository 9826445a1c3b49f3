"""The one way to run a plan: memory, the queue, transfers and splitting."""
