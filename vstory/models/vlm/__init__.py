"""Vision-language models as storytellers: prompted, on a server, or tuned with LoRA."""
