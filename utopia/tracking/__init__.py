"""Online association, track state and camera motion, on NumPy alone."""
