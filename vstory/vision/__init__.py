"""Pretrained models that read pictures: detectors, faces, encoders and the cast tracker."""
