"""The local page on which a user draws boxes and regions."""
