"""The reference workload: its generator, project and oracle."""
