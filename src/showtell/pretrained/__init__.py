"""Finding, fetching and safely loading other people's weights."""
