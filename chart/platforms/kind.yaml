# Simulated cards, for trying Kerf on kind or any cluster without a GPU. Untested on kind itself.
#
# Load the image with `kind load image-archive`.
simulate: A100x2
controller:
  replicas: 1
