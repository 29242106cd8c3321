"""The reproduction report: rerun the papers' experiments, store our figures, and set them beside the published ones."""
