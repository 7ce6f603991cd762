"""The exceptions of onnxsmith."""


class Error(Exception):
    """Bad input or a failed operation. The message names the cause and a way out."""


class UnsupportedError(Error):
    """The model is valid, but has no exact form in the ONNX that was asked for."""


class CaptureError(Error):
    """PyTorch could not capture the model as it was asked to."""


class MismatchError(Error):
    """A result differs from its source, or could not be verified although that was required."""
