"""The descent loop, its objectives and its optimisers."""
