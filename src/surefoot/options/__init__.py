"""How a component declares its options."""
