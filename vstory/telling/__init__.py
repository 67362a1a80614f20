"""`tell`, `cast` and `load`: the pipeline's code on new pictures."""
