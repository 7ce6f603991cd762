"""Real OpenCV and real OpenVINO, each as a function from a file to a function of its inputs."""

import sys

import numpy as np
import onnx


def opencv(path):
    import cv2

    net = cv2.dnn.readNetFromONNX(str(path))
    names = [output.name for output in onnx.load(path, load_external_data=False).graph.output]

    def run(feeds):
        for name, array in feeds.items():
            # Otherwise it takes the last of three axes for an image's channels.
            net.setInput(cv2.Mat(array, wrap_channels=False) if array.ndim == 3 else array, name)
        return [np.array(output) for output in net.forward(names)]

    return run


def openvino(path):
    # Its converter reports usage as it is imported. The runtime does without both packages.
    sys.modules.setdefault("openvino_telemetry", None)
    sys.modules.setdefault("openvino.tools.ovc", None)
    import openvino

    # It would take bfloat16 where the processor has that.
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    model = openvino.Core().compile_model(str(path), "CPU", settings)
    return lambda feeds: list(model(feeds).to_tuple())


CONSUMERS = {"opencv": opencv, "openvino": openvino}
