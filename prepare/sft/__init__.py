"""Chat and instruction data in, packed examples out."""
