"""A policy in other languages: SQL and ONNX. Each needs its own extra."""
