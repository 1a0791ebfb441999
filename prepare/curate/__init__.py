"""Raw documents in, filtered, masked and deduplicated documents out."""
