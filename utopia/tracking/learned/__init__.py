"""The default association: Kalman filters, the cues that they give, and small networks that judge them."""
