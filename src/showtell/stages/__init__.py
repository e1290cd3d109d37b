"""One module for each rule. A stage reads files and settings, and writes files atomically."""
