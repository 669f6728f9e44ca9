"""From stored trials to tables, a report and a summary for the terminal."""
