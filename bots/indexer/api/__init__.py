"""GraphQL and REST, in the shapes of CoW's programmatic-orders API."""
