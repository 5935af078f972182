"""Help for plugin authors: package scaffolds and the conformance suite."""
