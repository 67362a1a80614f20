"""The GPT storytellers of the Visual Coherence Loss paper."""
