"""The SQLite storage of a campaign: the file, and the records in it."""
