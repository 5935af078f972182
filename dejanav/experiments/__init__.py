"""Episodes, runs, comparisons and reports."""
