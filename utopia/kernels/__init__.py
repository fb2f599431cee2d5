"""Faster ways to compute what torch and torchvision compute, in torch alone. Nothing here imports mmdet."""
