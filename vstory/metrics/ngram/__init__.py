"""BLEU, METEOR, ROUGE-L and CIDEr: the words that a story shares with its references."""
