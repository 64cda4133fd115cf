"""Reading and writing files: tables, arrays, JSON, the cache."""
