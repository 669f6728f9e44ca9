"""What a report concludes, in sentences and small tables, and in which order."""
