"""A frozen backbone under ONNX Runtime or OpenVINO, in fp32, as peers for features.py."""

import time

import torch


def in_onnxruntime(graph):
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(graph, settings, ["CPUExecutionProvider"])
    return lambda batch: session.run(None, {"samples": batch})[0]


def in_openvino(graph):
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
    compiled = core.compile_model(core.read_model(graph), "CPU", settings)
    return lambda batch: compiled(batch)[0]


RUNTIMES = {"onnxruntime": in_onnxruntime, "openvino": in_openvino}


class InRuntime(torch.nn.Module):
    def __init__(self, name, backbone, example):
        super().__init__()
        began, self.reads_text = time.perf_counter(), example.ndim == 2
        free = {0: "samples", 1: "tokens"} if self.reads_text else {0: "samples"}
        program = torch.onnx.export(
            backbone, (example,), input_names=["samples"], dynamic_shapes=(free,), verbose=False
        )
        self.run = RUNTIMES[name](program.model_proto.SerializeToString())
        print(f"{name}: {time.perf_counter() - began:.0f} s to export and load", flush=True)
        with torch.no_grad():
            torch.testing.assert_close(self(example), backbone(example), atol=1e-3, rtol=1e-3)

    def forward(self, batch):
        if self.reads_text:
            batch = batch[:, : (batch >= 0).sum(dim=1).max()]
        return torch.from_numpy(self.run(batch.contiguous().numpy()))
