"""The phases of a fit. Each learns from a batch, by the updates that suit its objective."""
