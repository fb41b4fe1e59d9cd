"""The phases of a fit. Each draws a batch, and applies the updates that suit its objective."""
