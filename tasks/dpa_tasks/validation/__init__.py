"""Great Expectations suites over each window's exact counts."""
