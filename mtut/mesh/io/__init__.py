"""Reading and writing mesh files. Start with `files`, which picks a reader for each format."""
