"""The one-to-one map: its passes, its likelihood and its inverse."""
