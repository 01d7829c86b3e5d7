"""The benchmark of whatever device JAX finds. It needs no peer."""
