"""Training under torchrun, and the stored run. Importing the package does not import torch."""
