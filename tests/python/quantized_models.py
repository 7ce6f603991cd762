"""Small float models for `quantize`, and ways to look at what it writes."""

import numpy as np
import onnx
import onnxruntime
from commands import normal, parse


def weights(*shape, seed, fan_in):
    return normal(*shape, seed=seed) / np.float32(np.sqrt(fan_in))


def perceptron(shape="N,64", width=64, opset=18, **changed):
    arrays = {f"w{i}": weights(width, width, seed=i, fan_in=width) for i in range(3)}
    arrays |= {f"b{i}": normal(width, seed=9 + i) / 4 for i in range(3)}
    graph = f"""(float[{shape}] x) => (float[{shape}] y) {{
        p0 = MatMul(x, w0) first = Add(p0, b0) a0 = Relu(first)
        p1 = MatMul(a0, w1) second = Add(p1, b1) a1 = Tanh(second)
        p2 = MatMul(a1, w2) y = Add(p2, b2) }}"""
    return parse(graph, opset, **(arrays | changed))


def residual_network(channel_scales=1.0, opset=18):
    """`channel_scales` spreads the channels between two convolutions, and changes no result."""
    scales = np.broadcast_to(np.float32(channel_scales), (32,))
    graph = """(float[N,3,16,16] x) => (float[N,10] y) {
        c0 = Conv<pads = [1,1,1,1]>(x, w0, b0) r0 = Relu(c0)
        m = MaxPool<kernel_shape = [2,2], strides = [2,2]>(r0)
        c1 = Conv<pads = [1,1,1,1]>(m, w1, b1) r1 = Relu(c1)
        c2 = Conv<pads = [1,1,1,1]>(r1, w2) s = Add(c2, m) r2 = Relu(s)
        c3 = Conv<pads = [1,1,1,1]>(r2, w3, b0) r3 = Relu(c3)
        g = GlobalAveragePool(r3) f = Flatten(g) y = Gemm<transB = 1>(f, w4, b4) }"""
    return parse(
        graph,
        opset,
        w0=weights(32, 3, 3, 3, seed=0, fan_in=27),
        w1=weights(32, 32, 3, 3, seed=1, fan_in=288) * scales[:, None, None, None],
        w2=weights(32, 32, 3, 3, seed=2, fan_in=144) / scales[:, None, None],
        w3=weights(32, 32, 3, 3, seed=3, fan_in=288),
        w4=weights(10, 32, seed=4, fan_in=32),
        b0=normal(32, seed=5) / 4,
        b1=normal(32, seed=6) / 4 * scales,
        b4=normal(10, seed=7) / 4,
    )


def encoder_block(gain=1.0, offset=0.0, opset=18):
    """Embeddings, a norm that three products read, attention and a residual perceptron."""
    gains = np.broadcast_to(np.float32(gain), (64,))
    graph = """(int64[N,T] ids) => (float[N,T,64] y) {
        e = Gather(table, ids) n = LayerNormalization(e, gain, offset)
        q = MatMul(n, wq) k = MatMul(n, wk) v = MatMul(n, wv)
        kt = Transpose<perm = [0,2,1]>(k) s = MatMul(q, kt) p = Softmax(s) a = MatMul(p, v)
        r = Add(a, e) u = MatMul(r, up) g = Tanh(u) d = MatMul(g, down) y = Add(d, r) }"""
    projections = {
        name: weights(64, 64, seed=i, fan_in=256) / gains[:, None]
        for i, name in enumerate(["wq", "wk", "wv"])
    }
    return parse(
        graph,
        opset,
        table=normal(200, 64, seed=4) / 4,
        gain=gains.copy(),
        offset=np.broadcast_to(np.float32(offset), (64,)).copy(),
        up=weights(64, 128, seed=5, fan_in=64),
        down=weights(128, 64, seed=6, fan_in=128),
        **projections,
    )


def tokens(count, length=12, seed=0):
    return np.random.default_rng(seed).integers(200, size=(count, length))


def outputs(model, optimized=True, **inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def relative_error(source, quantized, optimized=True, **inputs):
    onnx.checker.check_model(quantized, full_check=True)
    pairs = zip(outputs(source, **inputs), outputs(quantized, optimized, **inputs), strict=True)
    return max(np.linalg.norm(got - wanted) / np.linalg.norm(wanted) for wanted, got in pairs)


def constants(model):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def weight_levels(model):
    return [x for x in constants(model).values() if x.dtype == np.int8 and x.ndim > 1]
