"""What several packages need. Nothing here is public."""
