"""Every feature of the library, at several sizes, beside each peer that has it."""
