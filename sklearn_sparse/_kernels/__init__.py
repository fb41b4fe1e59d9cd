"""Building blocks for compiled code. Nothing here knows about sparse coding."""
