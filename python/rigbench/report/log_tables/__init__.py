"""What `rigbench parse` shows: one log's metrics, or the tables of a published study's tree."""
