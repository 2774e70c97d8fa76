"""Models, word alignment, hook sites and the activation cache. The only importer of transformers."""
