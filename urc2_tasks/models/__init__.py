"""Teachers, embeddings and LLM back ends. Importing the package itself loads no torch."""
