"""Devices, precision, pretrained models, and the local and Ray engines."""
