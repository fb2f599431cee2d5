"""A multi-object tracker that adapts to new video without labels."""
