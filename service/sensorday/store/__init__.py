"""The read engine, and the two stores under it. It knows nothing of tokens or of what a feature keeps."""
