"""The paper's tables and figures for one scenario."""
