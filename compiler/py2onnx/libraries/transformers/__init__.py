"""What has no meaning in a graph, of transformers: logging and checks for optional packages. The rest is inlined."""
