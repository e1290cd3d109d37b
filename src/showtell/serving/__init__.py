"""A model behind HTTP, for `showtell serve`. Needs the extra `serve`."""
