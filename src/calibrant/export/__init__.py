"""A fitted calibrator in other languages: SQL and ONNX."""
