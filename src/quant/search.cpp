namespace onnxsmith::quant {}
