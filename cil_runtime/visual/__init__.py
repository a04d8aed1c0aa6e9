"""Reports: one self-contained page of plots and pictures, for a dataset or a run."""
