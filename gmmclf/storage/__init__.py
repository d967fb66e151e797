"""The model file: the archive, and one reader or writer for each format."""
