"""Metrics that run a pretrained model. torch is imported only once one of them is used."""
