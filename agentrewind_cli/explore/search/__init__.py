"""Many forks of one step, and of the decisions that follow it, in search of one that meets a goal."""
