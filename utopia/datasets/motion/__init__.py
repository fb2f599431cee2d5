"""Generated, labelled and self-labelled motion, as training samples for the motion networks."""
