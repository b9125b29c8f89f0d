"""What the Linen and NNX layers share. Nothing here is public."""
