"""Terminal, Markdown, LaTeX and HTML views of a run."""
