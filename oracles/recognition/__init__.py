"""What a sample's labels demand of a recogniser."""
