"""Reading and writing TensorFlow Lite flatbuffers."""
