"""Ways to start an agent and to follow it, each a `rigbench.agent.scheduler.Scheduler`."""
