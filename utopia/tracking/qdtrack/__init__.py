"""QDTrack's tracker, which goes by embeddings alone."""
