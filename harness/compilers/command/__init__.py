"""Any program that turns a .tflite into a .tflite, as described in opconform.toml."""
